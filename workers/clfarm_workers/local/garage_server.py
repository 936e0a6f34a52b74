"""A private Garage with one bucket."""

from pathlib import Path

from clfarm_workers.local.garage_admin import GarageAdmin
from clfarm_workers.local.storage_server import HOST, StorageServer

REGION = "us-east-1"
_CONFIG = """\
metadata_dir = "meta"
data_dir = "data"
db_engine = "sqlite"
metadata_fsync = true
data_fsync = true
replication_factor = 1
rpc_bind_addr = "{host}:{rpc_port}"
rpc_public_addr = "{host}:{rpc_port}"
rpc_secret = "{rpc_secret}"

[s3_api]
s3_region = "{region}"
api_bind_addr = "{host}:{port}"

[admin]
api_bind_addr = "{host}:{admin_port}"
admin_token = "{admin_token}"
metrics_require_token = true
"""


class GarageServer(StorageServer):
    program = "garage"
    # Garage 2.2 waits 10 s for idle clients to leave, but all that it acknowledged is on disk.
    grace = 0.3
    bucket = "clfarm"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, ports=3, tokens=4)
        key_id, self._secret_key, self._rpc_secret, self._admin_token = self._access.tokens
        self._key_id = f"GK{key_id[:24]}"

    @property
    def aws(self) -> dict[str, str]:
        return {
            "AWS_ACCESS_KEY_ID": self._key_id,
            "AWS_SECRET_ACCESS_KEY": self._secret_key,
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.port}",
            "AWS_DEFAULT_REGION": REGION,
        }

    @property
    def _admin(self) -> GarageAdmin:
        return GarageAdmin(HOST, self._access.ports[2], self._admin_token)

    def _config(self) -> str:
        port, rpc_port, admin_port = self._access.ports
        return _CONFIG.format(
            host=HOST,
            region=REGION,
            port=port,
            rpc_port=rpc_port,
            admin_port=admin_port,
            rpc_secret=self._rpc_secret,
            admin_token=self._admin_token,
        )

    def _arguments(self, config: Path) -> list[str]:
        return ["--config", str(config), "server"]

    def _answers(self) -> bool:
        return self._admin.answers()

    def _prepare(self) -> None:
        self._admin.provide(self.bucket, self._key_id, self._secret_key)
