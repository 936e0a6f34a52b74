"""Projects: the programs that a command is about, from its arguments or from clfarm.toml."""
