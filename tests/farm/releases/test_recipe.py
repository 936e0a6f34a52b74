"""The release id, and what a release asks of devices that come later."""

import pytest

from clfarm.devices.fingerprint import Fingerprint
from clfarm.errors import InputError
from clfarm.records import decode
from clfarm_farm.projects.project_file import load_project
from clfarm_farm.releases.recipe import Recipe
from clfarm_farm.releases.sources import Sources

SOURCE = '#include "v.h"\nkernel void k(global int *o) { o[0] = V; }\n'
PROJECT = """
[[program]]
source = "k.cl"
local_sizes = [64]
device.NVIDIA = { options = "-cl-nv-maxrregcount=32" }
device.h100 = { defines = { TILE = [8, 16] } }
device.intel = { skip = true }
"""


def project(folder, toml=PROJECT, header="#define V 1\n"):
    folder.mkdir()
    for name, text in {"k.cl": SOURCE, "v.h": header, "clfarm.toml": toml}.items():
        (folder / name).write_text(text)
    return load_project(folder / "clfarm.toml")


def release_id(*arguments, **options):
    return Recipe.of(project(*arguments, **options))[0].release_id


def test_the_release_id_follows_the_programs_and_not_their_place(tmp_path):
    first = release_id(tmp_path / "a")
    assert release_id(tmp_path / "elsewhere") == first
    others = {
        release_id(tmp_path / "b", header="#define V 2\n"),
        release_id(tmp_path / "c", PROJECT.replace("=32", "=48")),
        release_id(tmp_path / "d", PROJECT.replace("64", "128")),
    }
    assert len(others - {first}) == 3


@pytest.mark.parametrize(
    ("device", "programs"), [("Mali", 1), ("NVIDIA T4", 1), ("NVIDIA H100", 2), ("Intel Arc", 0)]
)
def test_stored_sources_ask_of_a_new_device_what_the_checkout_would(tmp_path, device, programs):
    checkout, later = project(tmp_path / "a"), Fingerprint({"device": device})
    recipe, snapshots = Recipe.of(checkout)
    asked = decode(Sources, Sources.of(recipe, snapshots).encode()).requests()(later)
    assert len(asked) == programs
    assert asked == checkout.requests(later)
    assert {request.snapshot.id for request in asked} <= recipe.programs.keys()


def test_a_device_that_matches_more_tables_than_were_foreseen_is_refused(tmp_path):
    tables = "".join(f"device.d{letter} = {{ skip = false }}\n" for letter in "abcdefghijkl")
    recipe, _ = Recipe.of(project(tmp_path / "a", f'[[program]]\nsource = "k.cl"\n{tables}'))
    assert len(recipe.wanted_of(Fingerprint({"device": "da db"}))) == 1
    with pytest.raises(InputError, match="matches 4 of the project's 12 device tables"):
        recipe.wanted_of(Fingerprint({"device": "da db dc dd"}))
