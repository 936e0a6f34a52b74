"""One module per group of commands, each with a Typer `app`.

Start-up time is part of every command, so a module imports what is slow to load (boto3,
Celery, rich, PyOpenCL) inside the function that needs it.
"""
