"""Looking after a farm: its status, rebuilding its index, and removing what nothing needs."""
