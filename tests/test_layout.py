"""The rules of docs/architecture.md that import-linter cannot see."""

import ast
import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text()
    for folder in ("runtime", "farm", "workers", "cli")
    for path in (ROOT / folder).glob("clfarm*/**/*.py")
}


def having(pattern):
    return {name for name, text in SOURCES.items() if re.search(pattern, text)}


def test_one_module_uses_pyopencls_private_api():
    private = r"\._cl\b|\._prg\b|\._get_prg\b|\._process_build_options|program\._(source|context)"
    assert having(private) == {"runtime/clfarm/pyopencl_private.py"}


def test_only_the_backend_knows_a_key_in_redis_or_the_bucket():
    keys = r"""\.redis\.(call|script|pipeline|lock)\(|store\.(bucket|record)\b"""
    assert {name.rpartition("/")[0] for name in having(keys)} == {"farm/clfarm_farm/backend"}


def test_there_is_one_lock_for_files_one_for_redis_and_one_http_client():
    assert having(r"host\.lock\(") == {"runtime/clfarm/files.py"}
    assert having(r"fcntl\.") == {"runtime/clfarm/system/posix.py"}
    assert having(r"\.lock\(key") == {"farm/clfarm_farm/backend/redis_lock.py"}
    assert having(r"PoolManager|urlopen|http\.client") == {"runtime/clfarm/http_client.py"}


def test_no_public_class_name_is_used_twice():
    trees = map(ast.parse, SOURCES.values())
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, times in names.items() if times > 1 and name[0] != "_"] == []


def test_the_map_names_every_package_and_nothing_that_is_gone():
    page = (ROOT / "docs/architecture.md").read_text()
    packages = {name.split("/")[2] for name in SOURCES if name.count("/") > 2}
    assert [name for name in packages if f"`{name}/`" not in page] == []
    named = re.findall(r"`([\w/]+\.py)`", page)
    assert named
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in SOURCES)] == []
