import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from clfarm_workers.builder.batcher import Batcher
from tests.support.farm import eventually


@pytest.mark.parametrize("breaks", [False, True])
def test_those_who_arrive_during_a_trip_share_the_next(breaks):
    carpool, trips, go = Batcher(), [], threading.Event()

    def trip(riders):
        trips.append(sorted(riders))
        go.wait()
        if breaks and len(riders) > 1:
            raise OSError
        return {rider: 10 * rider for rider in riders}

    with ThreadPoolExecutor(4) as pool:
        rides = [pool.submit(carpool.ride, 1, trip)]
        eventually(lambda: trips)
        rides += [pool.submit(carpool.ride, rider, trip) for rider in (2, 3, 4)]
        eventually(lambda: len(carpool._waiting) == 3)
        go.set()
    assert trips == [[1], [2, 3, 4]]
    results = [ride.result() for ride in rides if not ride.exception()]
    assert results == ([10, None, None] if breaks else [10, 20, 30, 40])
