"""Fingerprints, this machine's devices, and what every machine must know of each driver."""
