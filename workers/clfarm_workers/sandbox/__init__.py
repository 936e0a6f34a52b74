"""Running one task in a child, within limits on time and memory.

`interface.py` says what a sandbox does, and `native.py` picks this system's. A child does one task
and exits, unless it is shared. It has no credentials, and its tree ends when the worker hangs
up or dies.

    Linux      worker ── forkserver ── monitor ── confined child ── linker, ...
    Windows    worker ── [job object: child ── ...]

The forkserver has imported PyOpenCL and never loads a driver; forking it saves each child the
imports. A monitor holds one child's tree to its limits.
"""
