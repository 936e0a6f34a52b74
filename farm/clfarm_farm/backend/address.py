"""Where a farm is, and the credentials that reach it."""

import os
import re
from dataclasses import dataclass, field
from typing import Self

from clfarm import settings
from clfarm.errors import InputError


def is_s3_url(text: str) -> bool:
    return bool(re.fullmatch(r"s3://[\w.-]+(/.*)?", text))


@dataclass(frozen=True)
class Address:
    redis_url: str = field(repr=False)
    s3_url: str
    aws: dict[str, str] = field(default_factory=dict, repr=False)
    """`AWS_*` variables that replace those of the environment; only the local farm has any."""

    def __post_init__(self) -> None:
        if not re.match(r"(rediss?|unix)://", self.redis_url):
            raise InputError(
                "CLFARM_REDIS_URL is not a Redis URL", "write it as redis://:PASSWORD@HOST:6379/0"
            )
        if not is_s3_url(self.s3_url):
            raise InputError("CLFARM_S3_URL is not an S3 URL", "write it as s3://BUCKET/PREFIX")

    @classmethod
    def configured(cls) -> Self | None:
        """The farm that the settings name, or None if the local one is meant."""
        redis_url, s3_url = settings.value("redis_url"), settings.value("s3_url")
        if redis_url and s3_url:
            return cls(redis_url, s3_url)
        if redis_url or s3_url:
            missing = "CLFARM_S3_URL" if redis_url else "CLFARM_REDIS_URL"
            raise InputError(
                f"{missing} is not set",
                "set both CLFARM_REDIS_URL and CLFARM_S3_URL, or neither for the local farm",
            )
        return None

    def variables(self) -> dict[str, str]:
        """The variables that name this farm to another process."""
        return {"CLFARM_REDIS_URL": self.redis_url, "CLFARM_S3_URL": self.s3_url, **self.aws}

    def environment(self) -> dict[str, str]:
        """This process's environment, made to name this farm, less the secrets of others."""
        secrets = (settings.SIGNING_KEY, settings.PUBLISH_PREFIX, "CLFARM_TOKEN")
        withheld = (*secrets, *["AWS_"] * bool(self.aws))
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(withheld)}
        return inherited | self.variables()
