"""Waking workers. A message says only "claim the next job", so it may be lost or doubled."""

from __future__ import annotations

import re
import uuid
from collections.abc import Mapping

from clfarm.errors import FarmError

TASK = "clfarm.claim"


def celery_queue(queue: str) -> str:
    return f"clfarm.{queue}"


def broker_url(redis_url: str) -> str:
    if redis_url.startswith("unix://"):
        return re.sub(r"(?<=[?&])db=", "virtual_host=", "redis+socket" + redis_url[4:])
    if redis_url.startswith("rediss://") and "ssl_cert_reqs=" not in redis_url:
        # Left alone, kombu would accept any certificate.
        return f"{redis_url}{'&' if '?' in redis_url else '?'}ssl_cert_reqs=required"
    return redis_url


def wake(redis_url: str, counts: Mapping[str, int]) -> None:
    """Send so many messages to each queue, through kombu, which loads faster than Celery."""
    import kombu
    from kombu.exceptions import KombuError
    from redis import RedisError

    options = {"socket_timeout": 10, "socket_connect_timeout": 5, "max_retries": 0}
    try:
        with kombu.Connection(broker_url(redis_url), transport_options=options) as connection:
            producer = kombu.Producer(connection)
            for queue, count in counts.items():
                for _ in range(count):
                    headers = {"lang": "py", "task": TASK, "id": str(uuid.uuid4())}
                    producer.publish(
                        [[], {}, {}], celery_queue(queue), serializer="json", headers=headers
                    )
    except (KombuError, RedisError, OSError) as error:
        raise FarmError("cannot wake the workers", "check that Redis is running") from error
