"""The API's OpenAPI description, from the annotations that its routes are checked with."""

import inspect
import json
from collections.abc import Sequence
from typing import Any

import msgspec

from clfarm.binaries.server import protocol
from clfarm_farm.server.routes import ApiRoute, Download

_REFUSALS = {
    "400": "The request is not valid.",
    "401": "The token is missing, unknown, revoked or expired.",
    "403": "The token's scope is too narrow.",
    "404": "The farm has no such thing.",
    "409": "The farm cannot do this as it is now.",
    "413": "The request is too large.",
    "429": "The token is over its rate, or over its limit on queued jobs.",
    "503": "Redis or S3 does not answer.",
}
_TEXT = {"schema": {"type": "string"}}
_SIGNATURE = (
    "Ed25519, in hex, by the key whose public half ends the token. It covers these lines:"
    " `clfarm server 1`, the nonce, the method, the path with its query, and the SHA-256 of the"
    " request's body and of the reply's."
)


def describe_api(routes: Sequence[ApiRoute]) -> bytes:
    named = [(route, name) for route in routes for name in route.types]
    kinds = (bytes if route.types[name] is Download else route.types[name] for route, name in named)
    (*found, refusal), components = msgspec.json.schema_components(
        [*kinds, protocol.Refusal], ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(named, found, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        own = {name: schemas[route, name] for name in route.types}
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, own, refusal)
    bearer = {"token": {"type": "http", "scheme": "bearer"}}
    document = {
        "openapi": "3.1.0",
        "info": {"title": "clfarm", "version": "1"},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": bearer},
    }
    # JSON Schema's patterns are JavaScript's, which spell the ends of a text in another way.
    return json.dumps(document).replace('"\\\\A', '"^').replace('\\\\Z"', '$"').encode()


def _operation(route: ApiRoute, schemas: dict[str, Any], refusal: Any) -> dict[str, Any]:
    parameters = [
        {
            "name": name,
            "in": "path" if f"{{{name}}}" in route.path else "query",
            "required": required,
            "schema": schemas[name],
        }
        for name, required in route.parameters.items()
    ]
    downloads = route.types["return"] is Download
    answer = {
        "description": "The answer, signed.",
        "headers": {protocol.SIGNATURE_HEADER: {"description": _SIGNATURE, **_TEXT}},
        "content": {"application/octet-stream": {}} if downloads else _json(schemas["return"]),
    }
    refusals = {
        s: {"description": text, "content": _json(refusal)} for s, text in _REFUSALS.items()
    }
    operation = {
        "operationId": route.handler.__name__,
        "description": f"{inspect.getdoc(route.handler) or ''}\n\nScope: {route.scope}.".strip(),
        "parameters": [*parameters, {"name": protocol.NONCE_HEADER, "in": "header", **_TEXT}],
        "responses": {"200": answer, **refusals},
    }
    if "body" in schemas:
        operation["requestBody"] = {"required": True, "content": _json(schemas["body"])}
    return operation


def _json(schema: Any) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}
