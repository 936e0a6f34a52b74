"""Nightly builds: schedules, fetching a repository, a night's run, and its history in S3."""
