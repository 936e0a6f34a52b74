"""Programs: source, the headers that it can reach, and options."""
