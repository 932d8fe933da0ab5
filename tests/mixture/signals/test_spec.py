"""The bytes that identify a signal in a hash."""

import dataclasses

import numpy as np

from mixture.signals.inputs import InputFilter, Recording
from mixture.signals.spec import Change, Signal

WHITE_SIGNAL = Signal((1.0, 0.5), 0.1)
WHITE_VARIANTS = {"system": (1.0,), "noise_variance": 0.2, "input_variance": 2.0, "is_complex": True, "seed": 1}
OTHER_VARIANTS = {
    "delay_line": True,
    "input_model": InputFilter((1.0, 0.5)),
    "noise": Recording.from_samples(np.ones(3)),
    "drift": 1e-3,
    "changes": (Change(5, None, 2.0, 0.1),),
    "scenario": "other",
    "parameters": (("shape", 1.0),),
}


@dataclasses.dataclass(frozen=True)
class ExtendedSignal(Signal):
    new_field: float = 0.0


@dataclasses.dataclass(frozen=True)
class ExtendedChange(Change):
    new_field: float = 0.0


def test_every_field_except_steps_changes_the_encoding():
    variants = WHITE_VARIANTS | OTHER_VARIANTS
    assert variants.keys() == {field.name for field in dataclasses.fields(Signal)} - {"steps"}
    signals = {name: dataclasses.replace(WHITE_SIGNAL, **{name: value}) for name, value in variants.items()}
    assert len({signal.encode() for signal in (WHITE_SIGNAL, *signals.values())}) == 1 + len(variants)
    assert {name for name, signal in signals.items() if signal.is_white_stationary} == WHITE_VARIANTS.keys()
    assert dataclasses.replace(WHITE_SIGNAL, steps=7).encode() == WHITE_SIGNAL.encode()


def test_new_signal_field_counts_only_if_not_default():
    at_default = ExtendedSignal((1.0, 0.5), 0.1)
    assert at_default.encode() == WHITE_SIGNAL.encode()
    assert at_default.is_white_stationary
    modified = dataclasses.replace(at_default, new_field=1.0)
    assert modified.encode() != WHITE_SIGNAL.encode()
    assert not modified.is_white_stationary


def test_new_change_field_counts_only_if_not_default():
    def encode(change):
        return dataclasses.replace(WHITE_SIGNAL, changes=(change,)).encode()

    expected = encode(Change(5, None, 2.0, 0.1))
    assert encode(ExtendedChange(5, None, 2.0, 0.1)) == expected
    assert encode(ExtendedChange(5, None, 2.0, 0.1, new_field=1.0)) != expected
