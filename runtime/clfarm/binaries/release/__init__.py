"""Reading a release: a signed set of binaries. docs/shipping.md has the formats."""
