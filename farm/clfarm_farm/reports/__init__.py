"""What changed between submissions and why, and the pages that say so. All of it is pure."""
