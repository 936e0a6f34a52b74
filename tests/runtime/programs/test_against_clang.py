"""The scanner reads random include trees as Clang does.

For a long run, CLFARM_TEST_TREES gives the number of trees and CLFARM_TEST_FIRST_TREE the first seed.
"""

import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from clfarm.errors import InputError
from clfarm.programs.scan import scan
from clfarm.programs.snapshot import lay_out
from tests.support.include_trees import random_tree

CLANG = shutil.which("clang-15") or shutil.which("clang")
FIRST = int(os.environ.get("CLFARM_TEST_FIRST_TREE", "0"))
TREES = int(os.environ.get("CLFARM_TEST_TREES", "200"))
BATCH = 50
# Rather than guess, the scanner refuses a tree that no one graph describes.
REFUSALS = "is read only once|are one file|the farm cannot follow|depends on where the macro"

pytestmark = pytest.mark.skipif(not CLANG, reason="this machine has no clang")


def preprocess(folder, *arguments, source=None):
    """The tokens, or None if Clang fails."""
    command = [CLANG, "-x", "cl", "-cl-no-stdinc", "-nostdinc", "-w", "-E", "-P", *arguments]
    ran = subprocess.run(command, cwd=folder, input=source, capture_output=True, text=True)
    return None if ran.returncode else re.findall(r"\w+|\S", ran.stdout)


def compare(seed, folder):
    """Whether there was a program to compare: one that Clang accepts and the scanner takes."""
    root, laid_out, rule = folder / "tree", folder / "laid-out", folder / "rule"
    tree = random_tree(random.Random(seed), root)

    def scanned():
        try:
            return scan(Path(tree.source), tree.options, root)
        except InputError as error:
            if not re.search(REFUSALS, str(error)):
                raise
            return None

    if not (snapshot := scanned()):
        return False
    # `-MD` writes the rule of `-M` while preprocessing, which saves starting Clang again.
    tokens = preprocess(root, *tree.options, "-MD", "-MF", rule, "-MT", "k", tree.source)
    given = lay_out(snapshot, laid_out)
    laid_out.mkdir(exist_ok=True)
    ours = preprocess(laid_out, *given.options.split(), "-", source=given.source.decode())
    if tokens is None and any(path.is_symlink() and path.is_file() for path in root.rglob("*")):
        # The scanner looks in every folder of a linked file, where Clang looks in one.
        return False
    assert ours == tokens, f"seed {seed}"
    if tokens is None:
        return False

    read = {(root / name).resolve() for name in rule.read_text().replace("\\\n", "").split()[2:]}
    for header in sorted(read):
        saved = header.read_bytes()
        header.write_bytes(b"int edited;\n" + saved)
        edited = scanned()
        header.unlink()
        deleted = scanned()
        header.write_bytes(saved)
        for change, now in (("editing", edited), ("deleting", deleted)):
            assert not now or now.id != snapshot.id, f"seed {seed}: {change} {header}"
    return True


@pytest.mark.parametrize("first", range(FIRST, FIRST + TREES, BATCH))
def test_a_snapshot_has_clangs_tokens_and_each_header_that_clang_reads_moves_the_id(
    tmp_path, first
):
    compared = 0
    for seed in range(first, first + BATCH):
        compared += compare(seed, tmp_path / str(seed))
        shutil.rmtree(tmp_path / str(seed))
    assert compared > BATCH / 2
