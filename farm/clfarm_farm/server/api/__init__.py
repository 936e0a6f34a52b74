"""Version 1 of the API. Routes and keys may be added; none is removed or changes its meaning."""

from clfarm_farm.server.api import binaries, lookups, programs

ROUTES = [route for module in (lookups, binaries, programs) for route in module.routes]
