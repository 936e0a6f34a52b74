"""Reading a release: a signed set of binaries. docs/formats.md has the formats."""
