"""Running one task in a confined child, within limits on time and memory.

    worker ── forkserver ── monitor ── child ── linker, ...

The forkserver has imported PyOpenCL, holds no credentials and never loads a driver; forking it
saves each child the imports. A monitor holds one child's tree to its limits, and kills it when
the worker hangs up or dies. A child does one task and exits.
"""
