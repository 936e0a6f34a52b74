"""Redis and Garage together: a farm without its workers."""

from pathlib import Path
from typing import Self

from clfarm_farm.backend.address import Address
from clfarm_workers.local.garage_server import GarageServer
from clfarm_workers.local.redis_server import RedisServer


class Servers:
    def __init__(self, folder: Path) -> None:
        self.redis = RedisServer(folder / "redis")
        self.garage = GarageServer(folder / "garage")

    @property
    def address(self) -> Address:
        return Address(self.redis.url, f"s3://{self.garage.bucket}", self.garage.aws)

    def start(self) -> None:
        try:
            self.redis.start()
            self.garage.start()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self.garage.stop()
        self.redis.stop()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
