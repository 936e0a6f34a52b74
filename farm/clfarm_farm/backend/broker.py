"""Waking workers. A message says only "claim the next job", so it may be lost or doubled."""

import uuid
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from clfarm.errors import FarmError
from clfarm_farm.backend.database import keepalive, url_options

TASK = "clfarm.claim"
# Else a connection that died behind a cut link would be waited on for two hours.
_KEEPALIVE = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3, "TCP_USER_TIMEOUT": 10_000}


def celery_queue(queue: str) -> str:
    return f"clfarm.{queue}"


def broker_settings(redis_url: str) -> tuple[str, dict[str, Any] | None]:
    """kombu's URL, and its TLS options. It takes no query of redis-py's, and checks less."""
    options = url_options(redis_url)
    user, password = (quote(options.get(name, ""), safe="") for name in ("username", "password"))
    login, number = f"{user}:{password}@" if user or password else "", options.get("db", 0)
    if "path" in options:
        return f"redis+socket://{login}{quote(options['path'])}?virtual_host={number}", None
    host = options.get("host", "localhost")
    site = f"{f'[{host}]' if ':' in host else host}:{options.get('port', 6379)}"
    tls = {name: value for name, value in options.items() if name.startswith("ssl_")}
    return f"redis://{login}{site}/{number}", {"ssl_cert_reqs": "required"} | tls if tls else None


def transport_options() -> dict[str, Any]:
    return {"socket_timeout": 10, "socket_connect_timeout": 5, **keepalive(_KEEPALIVE)}


def wake(redis_url: str, counts: Mapping[str, int]) -> None:
    """Send so many messages to each queue, through kombu, which loads faster than Celery."""
    import kombu
    from kombu.exceptions import KombuError
    from redis import RedisError

    options = transport_options() | {"max_retries": 0}
    url, tls = broker_settings(redis_url)
    try:
        with kombu.Connection(url, ssl=tls or False, transport_options=options) as connection:
            producer = kombu.Producer(connection)
            for queue, count in counts.items():
                for _ in range(count):
                    headers = {"lang": "py", "task": TASK, "id": str(uuid.uuid4())}
                    producer.publish(
                        [[], {}, {}], celery_queue(queue), serializer="json", headers=headers
                    )
    except (KombuError, RedisError, OSError) as error:
        raise FarmError("cannot wake the workers", "check that Redis is running") from error
