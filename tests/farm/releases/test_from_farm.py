"""What extending a release and installing take from a farm's index."""

from msgspec.structs import replace

from clfarm.devices.fingerprint import Fingerprint
from clfarm_farm.backend.gc_pins import GcLock
from clfarm_farm.builds.device import Device
from clfarm_farm.projects.command_line import name_programs
from clfarm_farm.releases.catalog import CatalogQuery, WantedProgram
from clfarm_farm.releases.index_catalog import IndexCatalog
from clfarm_farm.releases.publishing import extend, publish
from clfarm_farm.releases.release_record import kept_releases
from clfarm_farm.releases.signing_key import SigningKey
from tests.support.jobs import CARD, announce, card, serve, submit
from tests.support.kernels import writes


def test_gc_passes_over_the_builds_that_a_release_is_extended_with(empty_farm, tmp_path):
    (source := tmp_path / "k.cl").write_text(writes(1))
    project, newer = name_programs([source], *[None] * 5), card("2.0")
    submit(empty_farm, {"k": source}, [CARD, newer])
    _, build = serve(empty_farm), serve(empty_farm, newer)
    site = str(tmp_path / "site")
    publish(empty_farm, project, [CARD], to=site, url=site, key=SigningKey.make())
    with GcLock(empty_farm.redis) as lock:
        extend(empty_farm, kept_releases(empty_farm)[0], [newer])
        assert lock.lock_unpinned([build.program_id, "other"]) == {"other"}


def test_a_familys_build_is_judged_by_the_builder_that_is_still_there(empty_farm):
    def builder(name, finishing):
        fields = {"module": "nvidia", "platform": "NVIDIA CUDA", "device": name, "driver": "580.1"}
        return Device(Fingerprint(fields), finishing=finishing, families={"nvidia:sm_86": "12.0"})

    current, retired = builder("A", 2), builder("B", 1)
    family = current.for_family("nvidia:sm_86")
    assert family.fingerprint == retired.for_family("nvidia:sm_86").fingerprint
    announce(empty_farm, current)
    empty_farm.fleet.leave([announce(empty_farm, retired)])
    empty_farm.fleet.retire(retired)
    submit(empty_farm, {"k": writes(1)}, [family])
    build = serve(empty_farm, family)
    query = CatalogQuery(family.fingerprint, [WantedProgram(build.program_id)])
    assert IndexCatalog(empty_farm).find(query)[0].offer is None
    empty_farm.index.put(replace(build, finishing=2), build)
    assert IndexCatalog(empty_farm).find(query)[0].offer.code == build.binary
