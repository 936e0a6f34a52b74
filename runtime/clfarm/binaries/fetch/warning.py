"""Saying that a source does not work. A revoked token would otherwise only make starts slow."""

from functools import lru_cache

from clfarm.text import one_line, without_secrets


@lru_cache(64)
def warn_once(text: str) -> None:
    import logging

    logging.getLogger("clfarm").warning("clfarm: %s", one_line(without_secrets(text)))
