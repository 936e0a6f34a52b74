"""The web application: the API, the pages, and the routes for monitoring."""

from functools import cache

from fastapi import FastAPI, Request, Response

from clfarm.binaries.server import protocol
from clfarm.errors import AbsentError
from clfarm_farm.backend.connection import Farm
from clfarm_farm.server import monitoring
from clfarm_farm.server.api import ROUTES
from clfarm_farm.server.context import ServerContext
from clfarm_farm.server.openapi import describe_api
from clfarm_farm.server.pages import add_pages
from clfarm_farm.server.refusals import RefusedError, refusal


def create_app(farm: Farm, most_request_bytes: int) -> FastAPI:
    # FastAPI's own pages for the API load scripts from other sites.
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.server = ServerContext(farm, most_request_bytes)
    for route in ROUTES:
        app.add_route(route.path, route.answer, [route.method])
    for path in (f"{protocol.PREFIX}/openapi.json", "/openapi.json"):
        app.add_route(path, _description, ["GET"])
    app.include_router(monitoring.router)
    add_pages(app)
    app.add_exception_handler(404, _no_route)
    return app


async def _description(request: Request) -> Response:
    return Response(_described(), media_type="application/json")


@cache
def _described() -> bytes:
    return describe_api(ROUTES)


async def _no_route(request: Request, error: Exception) -> Response:
    absent = AbsentError("the server has no such route", "check the URL, or upgrade the server")
    return refusal(RefusedError(404, absent))
