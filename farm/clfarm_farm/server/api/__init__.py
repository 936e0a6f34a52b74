"""Version 1 of the API. Routes and keys may be added; none is removed or changes its meaning."""

from clfarm_farm.server.api import (
    binaries,
    installs,
    lookups,
    programs,
    queries,
    submissions,
    updates,
)

_MODULES = (lookups, binaries, programs, installs, queries, updates, submissions)
ROUTES = [route for module in _MODULES for route in module.routes]
