"""The commands' side of `clfarm serve`: a farm that is reached with a URL and a token."""
