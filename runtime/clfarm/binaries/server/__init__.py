"""The client's side of `clfarm serve`. docs/api.md describes the API."""
