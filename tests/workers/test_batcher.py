import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from clfarm_workers.builder.batcher import Batcher
from tests.support.farm import eventually


@pytest.mark.parametrize("breaks", [False, True])
def test_those_who_arrive_during_a_batch_share_the_next(breaks):
    batcher, batches, go = Batcher(), [], threading.Event()

    def batch(items):
        batches.append(sorted(items))
        go.wait()
        if breaks and len(items) > 1:
            raise OSError
        return {item: 10 * item for item in items}

    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(batcher.submit, 1, batch)]
        eventually(lambda: batches)
        futures += [pool.submit(batcher.submit, item, batch) for item in (2, 3, 4)]
        eventually(lambda: len(batcher._waiting) == 3)
        go.set()
    assert batches == [[1], [2, 3, 4]]
    results = [future.result() for future in futures if not future.exception()]
    assert results == ([10, None, None] if breaks else [10, 20, 30, 40])
