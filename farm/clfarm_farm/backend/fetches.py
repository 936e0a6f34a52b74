"""What applications fetch: the counts, and the uses that keep a build from `gc`."""

from collections.abc import Sequence

from clfarm_farm.backend.connection import Farm
from clfarm_farm.backend.database import batches
from clfarm_farm.builds.build import Build


def note_fetches(
    farm: Farm, offered: Sequence[Build], *, hits: int = 0, misses: int = 0, seconds: float = 0.0
) -> None:
    for batch in list(batches(offered)) or [()]:
        places = (part for build in batch for part in (build.fingerprint, build.program_id))
        farm.redis.script("fetched", hits, misses, seconds, *places)
        hits = misses = 0
