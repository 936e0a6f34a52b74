"""Releases: signed sets of builds, published as static files. docs/shipping.md has the formats."""
