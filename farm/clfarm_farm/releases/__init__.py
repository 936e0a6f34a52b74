"""Releases: signed sets of builds, published as static files. docs/formats.md has the formats."""
