"""C and Python agree on every hit and miss, as random include trees change at random.

CLFARM_TEST_TREES and CLFARM_TEST_FIRST_TREE make a long run, as for test_against_clang.py.
"""

import json
import os
import shutil
from collections import Counter
from random import Random

import pytest

from clfarm.binaries.folder import Folder
from clfarm.binaries.manifest_folder import write_manifest
from clfarm.binaries.manifest_lookup import matching_programs
from clfarm.errors import InputError
from clfarm.programs.call_scan import scan_call
from clfarm.programs.manifests.making import manifest_text
from clfarm.programs.scan import scan
from tests.support.clang import needs_clang, preprocess
from tests.support.include_trees import FOLDERS, NAMES, random_tree
from tests.support.kernels import writes
from tests.support.user import User

FIRST = int(os.environ.get("CLFARM_TEST_FIRST_TREE", "0"))
TREES = int(os.environ.get("CLFARM_TEST_TREES", "40"))
CHANGES = 6
# A miss then compiles nothing.
PREBUILT = {"CLFARM_REQUIRE_PREBUILT": "1"}


@pytest.fixture(scope="module")
def install(farm, tmp_path_factory):
    """Installs one real binary under any program's id, as only hits and misses count here."""
    user = User(tmp_path_factory.mktemp("trees"), farm.variables).use("oclgrind")
    user.write({"k.cl": writes(1)})
    user.submit("k.cl")
    user.clfarm("install", "k.cl")
    folder = Folder(user.home / "binaries")
    (path,) = folder.root.glob("*/*.bin")
    (fingerprint,) = folder.fingerprints()
    label, binary = folder.read(fingerprint.id, path.stem)

    def install(snapshot):
        shutil.rmtree(folder.root / "manifests", ignore_errors=True)
        folder.write(fingerprint, snapshot.id, label, binary)
        write_manifest(folder, snapshot.id, text := manifest_text(snapshot))
        return text and json.loads(text)

    install.user = user
    return install


def change(rng, root, options):
    """Changes the tree, or the options that it returns."""
    path = rng.choice(sorted(path for path in root.rglob("*.h") if path.is_file()))
    other = root / rng.choice([".", *FOLDERS]) / rng.choice(NAMES)
    data, options = path.read_bytes(), list(options)
    match rng.choice(["edit", "save", "delete", "copy", "link", "unlink", "swap", "define"]):
        case "edit":
            path.write_bytes(b"h++;\n" + data)
        case "save":
            path.write_bytes(data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
        case "delete":
            path.unlink()
        case "copy" if not other.is_symlink():
            other.write_bytes(data)
        case "link" if not os.path.lexists(other):
            other.symlink_to(os.path.relpath(path, other.parent))
        case "unlink":
            path.unlink()
            path.write_bytes(data)
        case "swap":
            options.insert(0, options.pop(rng.randrange(len(options))))
        case "define":
            options.append("-DOTHER")
    return options


def variations(seed, root, options):
    """The tree as it is, and then with one change at a time. It is moved for each."""
    rng, original = Random(seed), root.rename(root.with_name("original"))
    for number in range(CHANGES + 1):
        shutil.copytree(original, root, symlinks=True)
        yield change(rng, root, options) if number else options
        shutil.rmtree(root)


def scan_hits(text, options, program_id):
    try:
        return scan(text, options).id == program_id
    except InputError:
        return False


def test_they_agree_on_portable_programs(install, start, tmp_path, monkeypatch):
    monkeypatch.setenv("CLFARM_HOME", str(install.user.home))
    outcomes = Counter()
    with start(install.user, leaks=True, **PREBUILT) as application:
        for seed in range(FIRST, FIRST + TREES):
            root, empty = tmp_path / f"{seed}/tree", tmp_path / f"{seed}/empty/inside"
            tree = random_tree(Random(seed), root)
            # Drivers disagree about headers in the working folder, so the library is stricter.
            empty.mkdir(parents=True)
            monkeypatch.chdir(empty)
            text = (root / tree.source).read_bytes()
            options = [*(f"-I../../tree/{name}" for name in tree.folders), *tree.defines]
            try:
                snapshot = scan(text, options)
            except InputError:
                continue
            manifest = install(snapshot)
            if not manifest or "library" in manifest["unless"]:
                outcomes["left to Python"] += 1
                assert application.run(text, options, cwd=empty, action="build").kind != "hit"
                continue
            for number, given in enumerate(variations(seed, root, options)):
                seen = application.run(text, given, cwd=empty, action="build")
                found = "".join(one.id for one in matching_programs(text, given))
                assert seen.program_id == found, f"seed {seed}, change {number}: {seen}"
                assert (seen.kind == "hit") == bool(found)
                outcomes["only a scan hits"] += not found and scan_hits(text, given, snapshot.id)
                outcomes[seen.kind] += 1
            shutil.rmtree(root.parent)
    print(dict(outcomes))
    assert min(outcomes["hit"], outcomes["source-changed"]) > TREES / 2
    assert outcomes["only a scan hits"] < outcomes["hit"] / 10


@needs_clang
@pytest.mark.parametrize("as_call", [False, True], ids=["portable", "call"])
def test_the_layer_alone_serves_only_what_clang_reads_the_same(
    install, start, compiled, tmp_path, as_call
):
    layer = {"OPENCL_LAYERS": str(compiled.sanitized_layer())}
    outcomes = Counter()
    with start(install.user, leaks=True, **layer, **PREBUILT) as application:
        for seed in range(FIRST, FIRST + TREES // 2):
            root = tmp_path / f"{seed}/tree"
            tree = random_tree(rng := Random(seed), root)
            text = (root / tree.source).read_bytes()
            folders = [root / name if rng.random() < 0.3 else name for name in tree.folders]
            options = [*(f"-I{name}" for name in folders), *tree.defines]
            working = root if as_call or rng.random() < 0.3 else root.parent
            if working != root:
                options = [*(f"-I{root / name}" for name in tree.folders), *tree.defines]

            def read(options, text=text, working=working, as_call=as_call):
                if not as_call:
                    return scan(text, options, working)
                return scan_call("build", text, " ".join(options).encode(), str(working))

            try:
                install(snapshot := read(options))
            except InputError:
                continue
            orders = [[], ["-I."]]
            tokens = [preprocess(working, *one, *options, "-", source=text) for one in orders]
            for number, given in enumerate(variations(seed, root, options)):
                seen = application.run(text, " ".join(given), cwd=working, action="unmodified")
                outcomes["miss" if seen.error else "hit"] += 1
                if not seen.error:
                    now = [preprocess(working, *one, *given, "-", source=text) for one in orders]
                    assert now == tokens, f"seed {seed}, change {number}"
                    assert as_call or now[0] == now[1], f"seed {seed}, change {number}"
                elif as_call and not number:
                    assert "layer" in json.loads(manifest_text(snapshot))["unless"], f"seed {seed}"
            shutil.rmtree(root.parent)
    print(dict(outcomes))
    assert min(outcomes["hit"], outcomes["miss"]) > TREES / 5
