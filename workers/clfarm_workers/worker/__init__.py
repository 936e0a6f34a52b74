"""`clfarm worker` and `clfarm scheduler`: the long-running Celery processes."""
