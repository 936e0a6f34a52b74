"""Giving a new Garage node its layout, key and bucket. Safe to repeat, and to interrupt.

Garage's own command would do, but it takes the secret key as an argument.
"""

from contextlib import closing
from typing import Any

from urllib3.exceptions import HTTPError

from clfarm.errors import FarmError
from clfarm.http_client import HttpClient

# A weight among nodes, not a quota.
_CAPACITY = 1 << 40


class GarageAdmin:
    def __init__(self, host: str, port: int, token: str) -> None:
        self._site, self._headers = f"{host}:{port}", {"Authorization": f"Bearer {token}"}

    def answers(self) -> bool:
        try:
            self._call("GetClusterStatus", timeout=2)
        except FarmError:
            return False
        return True

    def provide(self, bucket: str, key_id: str, secret_key: str) -> None:
        """Make sure that the bucket exists, and that the key can read and write it."""
        status = self._call("GetClusterStatus")
        if status["layoutVersion"] == 0:
            role = {"id": status["nodes"][0]["id"], "zone": "farm", "capacity": _CAPACITY}
            self._call("UpdateClusterLayout", {"roles": [role | {"tags": []}]})
            self._call("ApplyClusterLayout", {"version": 1})
        if all(key["id"] != key_id for key in self._call("ListKeys")):
            key = {"accessKeyId": key_id, "secretAccessKey": secret_key, "name": "clfarm"}
            self._call("ImportKey", key)
        found = [known for known in self._call("ListBuckets") if bucket in known["globalAliases"]]
        made = found[0] if found else self._call("CreateBucket", {"globalAlias": bucket})
        permissions = {"read": True, "write": True, "owner": True}
        grant = {"bucketId": made["id"], "accessKeyId": key_id, "permissions": permissions}
        self._call("AllowBucketKey", grant)

    def _call(self, operation: str, body: object = None, timeout: float = 30) -> Any:
        method, url = "GET" if body is None else "POST", f"http://{self._site}/v2/{operation}"
        try:
            with closing(HttpClient(timeout, proxies=False)) as client:
                response = client.request(
                    method, url, json=body, headers=self._headers, retries=False
                )
            answer = response.json()
        except (HTTPError, ValueError) as error:
            raise FarmError(
                f"Garage's admin API at {self._site} does not answer: {error}",
                "check that Garage 2 or later runs at that address",
            ) from error
        if response.status != 200:
            raise FarmError(
                f"Garage refused {operation}: {answer.get('message', response.reason)}",
                "check the admin token and the key",
            )
        return answer
