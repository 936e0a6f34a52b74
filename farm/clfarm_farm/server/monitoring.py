"""`/healthz` and `/metrics`, for load balancers and Prometheus."""

import asyncio
import contextlib

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST

from clfarm.errors import ClfarmError
from clfarm_farm.backend.status import read_status
from clfarm_farm.reports.metrics import as_prometheus
from clfarm_farm.server.access import admit, digest_of
from clfarm_farm.server.context import ServerContext
from clfarm_farm.server.refusals import RefusedError, refusal
from clfarm_farm.server.routes import bearer

router = APIRouter()
_HEALTH_SECONDS = 3.0


@router.api_route("/healthz", methods=["GET", "HEAD"])
async def health(request: Request) -> Response:
    """It needs no token, so it says nothing but whether Redis and S3 answer."""
    server: ServerContext = request.app.state.server
    probes = {"redis": server.farm.now, "s3": lambda: server.storage.start().result()}

    async def answers(name: str) -> bool:
        with contextlib.suppress(ClfarmError, TimeoutError):
            probe = server.flights.share(name, lambda: server.run_blocking(probes[name]))
            await asyncio.wait_for(probe, _HEALTH_SECONDS)
            return True
        return False

    found = dict(zip(probes, await asyncio.gather(*map(answers, probes)), strict=True))
    return JSONResponse(found, 200 if all(found.values()) else 503)


@router.get("/metrics")
async def metrics(request: Request) -> Response:
    server: ServerContext = request.app.state.server
    try:
        await admit(server, digest_of(bearer(request)), "read")
        text = await server.run_blocking(lambda: as_prometheus(read_status(server.farm)))
    except (ClfarmError, RefusedError) as error:
        return refusal(RefusedError.of(error))
    return Response(text, media_type=CONTENT_TYPE_LATEST)
