"""Downloads: binaries, and the self-tests of families. No route writes either."""

from functools import partial

from clfarm.errors import AbsentError
from clfarm.hashing import sha256 as hash_of
from clfarm.records import FingerprintId, Sha256
from clfarm_farm.server.context import Caller
from clfarm_farm.server.routes import Download, Routes

routes = Routes()


@routes.get("/binaries/{fingerprint}/{program}/{sha256}", "fetch")
async def download_binary(
    caller: Caller, fingerprint: FingerprintId, program: Sha256, sha256: Sha256
) -> Download:
    """The code or the extras of an indexed build, by the hash that a lookup gave.

    If it has to wait for long behind other reads from S3, the status is 429.
    """
    server, farm = caller.server, caller.farm
    build = await server.run_batched(
        ("index", fingerprint), program, partial(farm.index.find, fingerprint)
    )
    # A build's other blobs, such as its log, are not for a fetch token.
    parts = (build.binary, build.extras) if build else ()
    blob = next((one for one in parts if one and one.sha256 == sha256), None)
    if not build or not blob:
        raise AbsentError("the farm has no such binary, or has replaced it", "look it up again")

    return Download(await server.blobs.get(sha256, partial(farm.read, build, blob)), sha256)


@routes.get("/self-tests/{fingerprint}", "fetch")
async def download_self_test(caller: Caller, fingerprint: FingerprintId) -> Download:
    """The binary that the compatibility check of this fingerprint's family runs."""
    server = caller.server

    def read() -> bytes | None:
        target = server.devices.current(fingerprint).targets.get(fingerprint)
        return caller.farm.store.self_test(target.device) if target else None

    if not (code := await server.flights.share(fingerprint, lambda: server.run_download(read))):
        raise AbsentError(
            "the farm has no self-test for this family",
            "submit a program for the family, and its worker will make one",
        )
    return Download(code, hash_of(code))
