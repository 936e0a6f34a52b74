"""The page of what the farm is doing now."""

from fastapi import Response

from clfarm_farm.backend.status import read_status
from clfarm_farm.server.pages.page_request import PageRequest

_MOST_RUNNING = 100


def farm_page(page_request: PageRequest) -> Response:
    status = read_status(page_request.farm)
    return page_request.show(
        "farm.html",
        status=status,
        running=status.running[:_MOST_RUNNING],
        queued=sum(queue.interactive + queue.nightly for queue in status.queues),
        devices={queue.fingerprint: queue.device for queue in status.queues},
    )
