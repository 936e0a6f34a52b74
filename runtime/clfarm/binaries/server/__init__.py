"""The client's side of `clfarm serve`. docs/server.md describes the API."""
