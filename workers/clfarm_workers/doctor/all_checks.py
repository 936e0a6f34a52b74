"""All of the checks, in order."""

from clfarm.errors import ClfarmError
from clfarm_farm.backend.connection import Farm
from clfarm_workers.doctor.farm_checks import check_farm
from clfarm_workers.doctor.finding import Check
from clfarm_workers.doctor.machine_checks import check_machine
from clfarm_workers.doctor.server_checks import check_server
from clfarm_workers.doctor.shown_settings import ShownSetting, shown_settings
from clfarm_workers.local.connect import (
    HAS_LOCAL_FARM,
    driver_variables,
    known_address,
    named_server,
)


def run_checks() -> tuple[list[ShownSetting], list[Check]]:
    try:
        shown = shown_settings()
    except ClfarmError as error:
        return [], [Check.failure("settings", error)]
    checks, devices = check_machine(downloaded=bool(driver_variables()))
    try:
        server = named_server()
        address = None if server else known_address()
    except ClfarmError as error:
        return shown, [*checks, Check.failure("settings", error)]
    if server:
        return shown, [*checks, *check_server(server, devices)]
    if address is None and not HAS_LOCAL_FARM:
        remedy = "to use a farm, set CLFARM_URL, or CLFARM_REDIS_URL and CLFARM_S3_URL"
        return shown, [*checks, Check("farm", "warning", "no farm is configured", remedy)]
    if address is None:
        finding = "no farm is configured; the local farm starts on demand"
        return shown, [*checks, Check("farm", "ok", finding)]
    return shown, [*checks, *check_farm(Farm(address), devices)]
