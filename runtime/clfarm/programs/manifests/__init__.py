"""Manifests: what must be on disk for a source and its options to be one program.

A manifest is made from a snapshot alone, so it holds wherever the application lies. `check.py` and
the C library check one without reading a directive. docs/manifests.md has the format.
"""
