"""The compatibility check: whether a family's binaries work on this machine's device."""
