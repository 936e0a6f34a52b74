"""Random include trees and option strings give equal results from source and served.

For a long run, CLFARM_TEST_CALLS gives the number of calls for each driver, and
CLFARM_TEST_FIRST_CALL the first seed.
"""

import os
from random import Random

import pytest

from tests.support.include_trees import random_tree
from tests.support.replay import misses, replay

FIRST = int(os.environ.get("CLFARM_TEST_FIRST_CALL", "0"))
CALLS = int(os.environ.get("CLFARM_TEST_CALLS", "25"))
BATCH = min(CALLS, 25)
# The kernel `k` that is launched adds these to what the tree's own kernel finds.
LAUNCHED = """
#define SPELLED_(...) #__VA_ARGS__
#define SPELLED(...) SPELLED_(__VA_ARGS__)
#undef k
constant char spelled[] = SPELLED(X Y);
kernel void k(global int *o) {
    tree(o);
    for (int i = 0; i < sizeof spelled; i++) o[1] = (o[1] * 33 + spelled[i]) & 0xffffff;
    o[2] += as_int(as_float(o[1] % 2 + 5) * (o[1] % 2 + 2.0f));
}
"""
OPTIONS = (
    *("-DX=1", "-DX=2", "-D X=3", "-DX", "-DX=", "-DY=a+b", "-DY=(1,2)", "-DX=\xc3\xa9", "-DY=@"),
    *('-DX="a b"', '-D X="a"', '"-DY=a b"', "-DX='a'", r"-DY=\"q\"", r"-DX=a\\b", '-DY=""', "-UX"),
    *("-w", "-w", "-Werror", "-cl-mad-enable", "-cl-denorms-are-zero", "-cl-opt-disable"),
    *("-cl-std=CL1.2", "-cl-kernel-arg-info", "-cl-fast-relaxed-math", "-cl-no-such-option"),
)


def random_call(seed, folder):
    rng = Random(seed)
    tree = random_tree(rng, folder)
    # Half of the calls have plain options, and so mostly the portable form.
    plain = rng.random() < 0.5
    words = [*tree.defines, *rng.sample(OPTIONS[:7] if plain else OPTIONS, rng.randint(0, 3))]
    rng.shuffle(words)
    forms = ["-I{}", "-I {}"] * 4 + ([] if plain else ['-I"{}"', '-I "{}"'])
    for name in tree.folders:
        words.append(rng.choice(forms).format(folder / name if rng.random() < 0.3 else name))
    gaps = [" "] * 12 + ["  "] + ([] if plain else ["\n", "\t"])
    if rng.random() < 0.2:
        with open(folder / rng.choice(tree.headers), "ab") as header:
            header.write(b'\nh += sizeof __FILE__ + __LINE__ + "\xb5"[0];\n')
    text = (folder / tree.source).read_bytes().decode("latin-1")
    call = {
        "folder": str(folder),
        "source": f"// {seed}\n{text.replace('kernel void k(', 'void tree(')}{LAUNCHED}",
        "options": "".join(word + rng.choice(gaps) for word in words).rstrip(),
    }
    if rng.random() < 0.2:
        call |= {"link": "", "headers": [["b.h", "h += 77;\n"]] * rng.randint(0, 1)}
    return call


@pytest.mark.timeout(900)
@pytest.mark.parametrize("first", range(FIRST, FIRST + CALLS, BATCH))
@pytest.mark.parametrize("driver", ["pocl", "mesa", pytest.param("nvidia", marks=pytest.mark.gpu)])
def test_random_calls_give_equal_results_or_equal_failures(user, driver, first, record_property):
    seeds = range(first, first + BATCH)
    calls = {seed: random_call(seed, user.folder / str(seed)) for seed in seeds}
    source, served, stats = replay(user.use(driver), calls)
    assert served == source
    # What no worker could build with the same meaning is left to the driver, and says so.
    assert [one["reason"] for one in misses(stats) if one["kind"] != "unsupported"] == []
    assert stats["hits"] >= BATCH / 3
    record_property("counts", [stats[name] for name in ("hits", "expected_failures", "misses")])
