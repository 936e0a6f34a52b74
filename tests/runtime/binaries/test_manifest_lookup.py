"""Finding a program by its manifest, with no farm and no driver."""

from clfarm.binaries.folder import Folder
from clfarm.binaries.manifest_folder import write_manifest
from clfarm.binaries.manifest_lookup import matching_programs
from clfarm.programs.manifests.making import manifest_text
from clfarm.programs.scan import scan

SOURCE = "#define S(x) #x\n#define T(x) S(x)\n#include T(DIR/v.h)\nkernel void k() {}\n"


def test_a_folder_in_a_define_matches_only_if_a_scan_would_accept_it(tmp_path, monkeypatch):
    monkeypatch.setenv("CLFARM_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in ("built", "moved", "line\rbreak"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "v.h").write_text("#define V 1\n")
    snapshot = scan(SOURCE, [f"-DDIR={tmp_path}/built"])
    write_manifest(Folder.default(), snapshot.id, manifest_text(snapshot))

    (moved,) = matching_programs(SOURCE, [f"-DDIR={tmp_path}/moved"])
    assert (moved.id, moved.paths) == (snapshot.id, ["<source>", "moved/v.h"])
    assert not list(matching_programs(SOURCE, [f"-DDIR={tmp_path}/line\rbreak"]))
