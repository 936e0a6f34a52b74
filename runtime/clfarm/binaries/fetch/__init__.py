"""Fetching one program at a miss, from a release or a server that was named."""
