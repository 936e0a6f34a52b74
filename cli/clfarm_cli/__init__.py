"""The `clfarm` command."""
