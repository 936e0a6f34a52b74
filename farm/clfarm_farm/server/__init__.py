"""`clfarm serve`: the farm over HTTP. All its state is in Redis and S3, so several can run."""
