"""Giving a new Garage node its layout, key and bucket. Safe to repeat, and to interrupt.

Garage's own command would do, but it takes the secret key as an argument.
"""

import json
from http.client import HTTPConnection, HTTPException
from typing import Any

from clfarm.errors import FarmError

# A weight among nodes, not a quota.
_CAPACITY = 1 << 40


class GarageAdmin:
    def __init__(self, host: str, port: int, token: str) -> None:
        self._host = host
        self._port = port
        self._token = token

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
        connection = HTTPConnection(self._host, self._port, timeout=timeout)
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
        try:
            headers = {"Authorization": f"Bearer {self._token}"}
            connection.request(method, f"/v2/{operation}", data, headers)
            response = connection.getresponse()
            answer = json.loads(response.read())
        except (OSError, HTTPException, ValueError) as error:
            raise FarmError(
                f"Garage's admin API at {self._host}:{self._port} does not answer: {error}",
                "check that Garage 2 runs there",
            ) from error
        finally:
            connection.close()
        if response.status != 200:
            raise FarmError(
                f"Garage refused {operation}: {answer.get('message', response.reason)}",
                "check the admin token and the key",
            )
        return answer
