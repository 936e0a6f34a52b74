"""The variables that `clfarm env` prints."""

import os

from clfarm import settings
from clfarm_farm.backend.address import Address
from clfarm_workers.local.connect import HAS_LOCAL_FARM, driver_variables, local_farm, server_url


def shell_variables() -> dict[str, str]:
    """What makes a shell use the local farm and its driver, or the named farm if there is none."""
    if not HAS_LOCAL_FARM and (named := Address.configured()):
        return named.variables()
    if not HAS_LOCAL_FARM and (url := server_url()):
        token = settings.value("token")
        return {"CLFARM_URL": url.value} | ({"CLFARM_TOKEN": token} if token else {})
    address = local_farm().address
    # What a shell holds for another S3 would outrank the farm's variables, or spoil its key.
    replacements = {
        "AWS_ENDPOINT_URL_S3": address.aws["AWS_ENDPOINT_URL"],
        "AWS_REGION": address.aws["AWS_DEFAULT_REGION"],
        "AWS_SESSION_TOKEN": "",
        "AWS_SECURITY_TOKEN": "",
    }
    overridden = {name: value for name, value in replacements.items() if name in os.environ}
    return address.variables() | driver_variables() | overridden
