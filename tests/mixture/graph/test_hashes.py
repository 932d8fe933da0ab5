"""A new option changes no existing hash. The stored releases' tests check the hashes' values."""

from dataclasses import dataclass

from mixture.graph import hashes
from mixture.graph.stages import CombinerOptions


@dataclass(frozen=True)
class ExtendedOptions(CombinerOptions):
    period: int = 0


def test_a_new_combiner_option_is_hashed_only_if_it_is_set(monkeypatch):
    expected = [hashes.hash_options(CombinerOptions(start=start)) for start in (None, 0.9)]
    monkeypatch.setattr(hashes, "CombinerOptions", ExtendedOptions)
    assert [hashes.hash_options(ExtendedOptions(start=start)) for start in (None, 0.9)] == expected
    assert hashes.hash_options(ExtendedOptions(period=5)) not in expected
    assert hashes.hash_options(ExtendedOptions(start=0.9, period=5)) not in expected
