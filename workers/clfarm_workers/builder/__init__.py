"""One build on this machine, from snapshot to checked binary. It needs no server."""
