"""What `clfarm install` and `clfarm doctor` ask. No reply holds a build's record."""

from clfarm.errors import InputError
from clfarm_farm.releases.catalog import CatalogQuery
from clfarm_farm.releases.index_catalog import IndexCatalog
from clfarm_farm.remote.catalog import MOST_PROGRAMS, EntryList, TargetList
from clfarm_farm.remote.messages import TokenReply
from clfarm_farm.server.context import Caller
from clfarm_farm.server.routes import Routes

routes = Routes()


@routes.get("/token", "fetch")
async def describe_token(caller: Caller) -> TokenReply:
    """The name, scope and expiry of the token that asks."""
    return TokenReply(caller.token.name, caller.token.scope, caller.token.expires, caller.now)


@routes.get("/targets", "fetch")
def list_targets(caller: Caller) -> TargetList:
    """The devices and families that the farm may have binaries for."""
    return TargetList(IndexCatalog(caller.farm).targets())


@routes.post("/offers", "fetch", most_bytes=8 * 2**20)
def find_offers(caller: Caller, body: CatalogQuery) -> EntryList:
    """The binaries of up to 500 programs for one target. Each that is offered counts as used."""
    if len(body.programs) > MOST_PROGRAMS:
        raise InputError(f"the query has over {MOST_PROGRAMS} programs", "ask for fewer at a time")
    return EntryList(IndexCatalog(caller.farm).find(body))
