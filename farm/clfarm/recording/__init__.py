"""Recordings: the programs that an application built, as a folder fit for version control."""
