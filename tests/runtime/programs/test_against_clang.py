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
from clfarm.programs.call_layout import lay_out_call
from clfarm.programs.call_scan import scan_call
from clfarm.programs.scan import scan
from tests.support.clang import needs_clang, preprocess, preprocess_laid_out
from tests.support.include_trees import random_tree

FIRST = int(os.environ.get("CLFARM_TEST_FIRST_TREE", "0"))
TREES = int(os.environ.get("CLFARM_TEST_TREES", "200"))
BATCH = 50
# Rather than guess, the scanner refuses a tree that no one graph describes.
REFUSALS = "read only once|are one file|cannot follow|depends on where the macro|begins a comment"

pytestmark = needs_clang


def compare_portable(seed, folder):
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


def compare_call(seed, folder):
    """What became of a tree whose source an application has handed to its driver."""
    root, rng = folder / "tree", random.Random(seed)
    tree = random_tree(rng, root)
    folders = [root / name if rng.random() < 0.3 else name for name in tree.folders]
    options = [*tree.defines, *(f"-I{name}" for name in folders)]
    source = (root / tree.source).read_bytes()
    try:
        snapshot = scan_call("build", source, " ".join(options).encode(), str(root))
    except InputError:
        return "refused"
    texts = dict(zip((file.sha256 for file in snapshot.program.files), snapshot.texts, strict=True))
    given = lay_out_call(snapshot.program.call, texts, folder / "laid-out")
    tokens = preprocess(root, *options, "-", source=source)
    ours = preprocess(given.folder, *given.options.split(), "-", source=given.source)
    assert ours == tokens, f"seed {seed}"
    return "rejected by both" if tokens is None else "compared"


@pytest.mark.parametrize("first", range(FIRST, FIRST + TREES, BATCH))
@pytest.mark.parametrize("compare", [compare_portable, compare_call])
def test_a_snapshot_has_clangs_tokens_and_each_header_that_clang_reads_moves_the_id(
    tmp_path, compare, first
):
    outcomes = Counter()
    for seed in range(first, first + BATCH):
        outcomes[compare(seed, tmp_path / str(seed))] += 1
        shutil.rmtree(tmp_path / str(seed))
    print(dict(outcomes))
    assert outcomes["compared"] > BATCH * 0.7
