"""The pages, for people with a `read` or `submit` token."""

from fastapi import FastAPI


def add_pages(app: FastAPI) -> None:
    pass
