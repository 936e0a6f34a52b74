"""The scanner reads random include trees as Clang does.

For a long run, set CLFARM_TEST_TREES to the number of trees and CLFARM_TEST_FIRST_TREE to the
first seed. With `-s`, each batch prints what became of its trees.
"""

import os
import random
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from clfarm.errors import InputError
from clfarm.programs.scan import scan
from tests.support.clang import needs_clang, preprocess, preprocess_laid_out
from tests.support.include_trees import random_tree

FIRST = int(os.environ.get("CLFARM_TEST_FIRST_TREE", "0"))
TREES = int(os.environ.get("CLFARM_TEST_TREES", "200"))
BATCH = 50
# Rather than guess, the scanner refuses a tree that no one graph describes.
REFUSALS = "read only once|are one file|cannot follow|depends on where the macro|begins a comment"

pytestmark = needs_clang


def compare(seed, folder):
    """What became of a tree."""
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
        return "refused"
    # `-MD` writes the rule of `-M` while preprocessing, which saves starting Clang again.
    tokens = preprocess(root, *tree.options, "-MD", "-MF", rule, "-MT", "k", tree.source)
    ours = preprocess_laid_out(snapshot, laid_out)
    linked = any(path.is_symlink() and path.is_file() for path in root.rglob("*"))
    if tokens is None and ours is not None and linked:
        # The scanner looks in every folder of a linked file, where Clang looks in one.
        return "accepted through a link"
    assert ours == tokens, f"seed {seed}"
    if tokens is None:
        return "rejected by both"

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
    return "compared"


@pytest.mark.parametrize("first", range(FIRST, FIRST + TREES, BATCH))
def test_a_snapshot_has_clangs_tokens_and_each_header_that_clang_reads_moves_the_id(
    tmp_path, first
):
    outcomes = Counter()
    for seed in range(first, first + BATCH):
        outcomes[compare(seed, tmp_path / str(seed))] += 1
        shutil.rmtree(tmp_path / str(seed))
    print(dict(outcomes))
    assert outcomes["compared"] > BATCH * 0.7
