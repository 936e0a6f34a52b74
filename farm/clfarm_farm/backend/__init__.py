"""The farm as a client sees it: the bucket, the index, jobs and submissions."""
