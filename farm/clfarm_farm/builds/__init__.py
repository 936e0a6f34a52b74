"""Builds: what is asked for, what came of it, and the verdicts drawn from that."""
