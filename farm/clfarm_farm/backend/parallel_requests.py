"""Making several requests to S3 at once, as each mostly waits."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")
PARALLEL = 8


def in_parallel(function: Callable[[A], B], items: Iterable[A]) -> list[B]:
    if len(items := list(items)) < 2:
        return list(map(function, items))
    pool = ThreadPoolExecutor(PARALLEL)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
