"""An invalid study is refused with a message that names its key."""

import copy
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sweeps
from tests.support.studies import SMALL_STUDY, make_small_study

MESSAGES_BY_OVERRIDE = {
    "trails=5": "trails: unknown key. Did you mean 'trials'?",
    "signal.snr=5": "signal.snr: unknown key. Did you mean 'snr_db'?",
    "filters.fast.muu=1": "filters.fast.muu: unknown key. Did you mean 'mu'?",
    "filters.fast.forgetting=0.9": "filters.fast.forgetting: lms does not use this key",
    "filters.fast.rule=lsm": "filters.fast.rule: 'lsm' is not known. Did you mean 'lms'?",
    "filters.fast.rule=[lms,rls]": "filters.fast.forgetting: missing. rls needs it",
    "filters.fast.rule=3": "3 is not known",
    "filters.fast.mu=-0.1": "filters.fast.mu: must be at least 0, not -0.1",
    "filters.fast.mu=nan": "must be a finite number",
    "filters.fast.mu=true": "expected a number, not true",
    "filters.fast.mu=[]": "the list is empty",
    "filters.fast.mu=[0.1,0.1]": "0.1 is repeated",
    "filters.fast.mu=[0.1,a]": "only numbers or only strings",
    "filters.fast.mu=[[0.1]]": "only numbers or only strings",
    "filters.fast.mu={log=[0,1],num=3}": "both ends must be above 0",
    "filters.fast.mu={log=[1,2]}": "filters.fast.mu.num: missing",
    "filters.fast.mu={lin=[1,2],num=2}": "Did you mean 'linear'?",
    "filters.fast.mu={linear=[1,1],num=2}": "is repeated",
    "filters.fast.mu={log=[1,2],num=1e9}": "must be at most 1,000,000",
    "filters.fast.mu={along='x',values=[1]}": "'x' is not an axis",
    "filters.fast.mu=spam/2": "'spam' is neither an axis nor",
    "filters.fast.mu=1/0": "must be a finite number",
    "filters.fast.mu=9**9**9**9": "must be a finite number",
    "filters.fast.mu=2^3": "is not allowed in an expression",
    "filters.fast.mu=__import__('os').getpid()": "is not allowed in an expression",
    "filters.fast.mu=0,1": "a list in [brackets]",
    "filters.rule=lms": "keys belong in a named table",
    "filters.a/b.rule=lms": "a name has up to 64 letters",
    "filters.mix.rule=lms": "another filter or mixture has this name",
    "filters.slow=": "needs at least 2 filters, but has 1",
    "mixtures.mix.m=3": "mixtures.mix.m: 3 is more than the 2 filters",
    "mixtures.mix.m=1": "must be at least 2",
    "mixtures.mix.of=[fast,slwo]": "there is no filter 'slwo'. Did you mean 'slow'?",
    "mixtures.mix.constraint=convex": "Allowed: affine, unconstrained",
    "signal.field=[real,REAL]": "'real' is repeated",
    "signal.system=[]": "the list is empty",
    "signal.system=room.wav": "there is no file",
    "signal.taps=3": "give either `system`",
    "axes.spare=[1,2]": "no key uses this axis",
    "axes.t=[1,2]": "another meaning",
    "axes.fast_mu=[1,2]": "[axes] also has 'fast_mu'",
    "trials=": "trials: missing",
    "trials=1.5": "must be a whole number",
    "trials=[1,2]": "expected one whole number",
    "trials=many": "expected one whole number",
    "steps=0": "must be at least 1",
    "steps=1e12": "must be at most 100,000,000",
    "seed=-1": "must be at least 0",
    "signal.noise_variance=0": "no snr_db can be reached",
    "signal.system=[0,0]": "it is zero",
    "signal.system={real=[1],imag=[1]}": 'must be "complex"',
    "window=[1]": "window: expected one whole number, not [1]",
    "precision_db=0": "precision_db: must be above 0, not 0",
    "keep=emze": "keep: 'emze' is not known. Did you mean 'emse'?",
    "signal=3": "signal: expected a table, such as [signal], not 3",
    "signal=": "signal: missing. Add a [signal] table",
    "signal.chnage.at=5": "signal.chnage: unknown key. Did you mean 'change'?",
    "signal.change=[{at=5,gain=2},{gain=3}]": "signal.change.2.at: missing",
    "signal.system={reel=[1]}": "signal.system.reel: unknown key. Did you mean 'real'?",
    "signal.system=[[1],[1]]": "signal.system: two of its values are equal",
    "signal.input_filter={a=[1]}": "signal.input_filter.b: missing",
    "mixtures.mix.off=[fast]": "mixtures.mix.off: unknown key. Did you mean 'of'?",
}

STRINGS = st.sampled_from(
    ["lms", "rls", "log", "num", "along", "values", "real", "imag", "i", "x", "snr_db", "x/2", "fast", ""]
)
VALUES = st.recursive(
    st.booleans() | st.none() | st.integers() | st.integers(0, 3) | st.floats() | STRINGS | st.text(max_size=4),
    lambda items: st.lists(items, max_size=3) | st.dictionaries(STRINGS, items, max_size=2),
    max_leaves=5,
)
KEY_PATHS = [
    *("trials", "window", "seed", "axes", "axes.x", "signal", "filters", "mixtures", "filters.fast", "mixtures.mix"),
    *(f"signal.{key}" for key in ("system", "taps", "snr_db", "field")),
    *(f"filters.fast.{key}" for key in ("rule", "mu", "count")),
    *(f"mixtures.mix.{key}" for key in ("of", "m", "constraint")),
]


@pytest.mark.parametrize("override", MESSAGES_BY_OVERRIDE)
def test_run_invalid_study_is_reported_and_writes_nothing(tmp_path, override):
    with pytest.raises(sweeps.InputError, match=f"^study: .*{re.escape(MESSAGES_BY_OVERRIDE[override])}"):
        sweeps.run(make_small_study(override), tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_required_key_misspelled_is_reported_as_unknown_not_missing():
    with pytest.raises(sweeps.InputError, match=re.escape("trails: unknown key. Did you mean 'trials'?")):
        make_small_study("trials=", "trails=5")


@pytest.mark.parametrize("key_path", KEY_PATHS)
@given(VALUES)
def test_study_any_value_of_any_key_is_accepted_or_reported(key_path, value):
    document = copy.deepcopy(SMALL_STUDY)
    *table_names, key = key_path.split(".")
    table = document
    for name in table_names:
        table = table.setdefault(name, {})
    table[key] = value
    try:
        study = sweeps.Study(document)
    except sweeps.InputError as error:
        assert str(error).startswith("study: ")
    else:
        assert key_path.partition(".")[0] in study.to_toml()
