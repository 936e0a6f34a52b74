"""A trial that shows one binary to be wrong casts doubt on the program's other builds."""

from msgspec.structs import replace

from clfarm.records import new_id
from clfarm_farm.backend.mismatches import read_mismatches
from clfarm_farm.backend.reindexing import reindex
from clfarm_farm.builds.build import Build
from clfarm_farm.builds.trial import Trial, TrialResult
from clfarm_farm.builds.verdict import mismatch_of

TRIAL = Trial("k", (1,), None, ())
UNTRIED = Build(new_id("b"), "1" * 64, "2" * 32, "ok", "k")
WRONG = replace(UNTRIED, trials=(TrialResult(TRIAL, "it differs", cause="mismatch"),))


def test_only_a_pass_of_that_trial_or_a_later_finishing_ends_a_doubt():
    doubt = mismatch_of(WRONG)
    assert doubt.concerns(UNTRIED)
    assert not doubt.concerns(replace(UNTRIED, trials=(TrialResult(TRIAL, None),)))
    assert not doubt.concerns(replace(UNTRIED, passed_before=(TRIAL.id,)))
    assert not doubt.concerns(replace(UNTRIED, finishing=UNTRIED.finishing + 1))
    timed_out = TrialResult(TRIAL, "it ran out of time", cause="interrupted")
    assert mismatch_of(replace(UNTRIED, trials=(timed_out,))) is None


def test_reindex_restores_a_doubt(empty_farm):
    empty_farm.store.mark(WRONG.id, WRONG.encode())
    reindex(empty_farm)
    assert read_mismatches(empty_farm.redis)[WRONG.fingerprint, WRONG.program_id] == mismatch_of(
        WRONG
    )
