"""Read the input and the desired signal of `apply`, and validate them against each other."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixture.types import ParameterSpec
from sweeps.common.errors import InputError
from sweeps.common.formats import format_count
from sweeps.samples.reader import Samples, read_samples, validate_samples
from sweeps.samples.selection import format_table_syntax
from sweeps.study import limits, values
from sweeps.study.overrides import parse_value
from sweeps.study.toml_types import to_toml_types

SampleSource = str | os.PathLike[str] | dict[str, Any] | ArrayLike
"""A file's path, a table that selects samples from a file (as a dict or as TOML text), or an array."""

MAX_LENGTH_DIFFERENCE = 0.05
"""The largest fraction of the longer signal that is dropped to match the shorter.

It is below the 8% between 44.1 and 48 kHz, so that signals at different, unstated rates are still rejected.
"""
_MIN_UNSCALED_PEAK = 100
"""An integer-valued signal with a higher peak is taken as unscaled if the other signal is scaled to ±1."""
_MAX_ENERGY = 1e200
_RATE_SPEC = ParameterSpec("rate", least_allowed=False, most=1e15)


@dataclass(frozen=True)
class SignalPair:
    """An input and a desired signal of the same length and dtype.

    Attributes:
        input: The input samples [sample].
        desired: The desired samples [sample].
        rate: Their sample rate in Hz, if known.
        input_name: The input's file name, or "array".
        desired_name: The desired signal's file name, or "array".
        length_notice: The notice for the user if the longer signal was truncated to the common length.
    """

    input: NDArray[Any]
    desired: NDArray[Any]
    rate: float | None
    input_name: str
    desired_name: str
    length_notice: str | None = None


@dataclass(frozen=True)
class _Signal:
    """One signal as it was read. `selection` is the table that selected it from a file, or None for an array."""

    samples: Samples
    description: str
    selection: dict[str, Any] | None

    @property
    def name(self) -> str:
        return "array" if self.selection is None else Path(self.selection["file"]).name

    @property
    def length(self) -> int:
        return len(self.samples.values)


def read_signal_pair(input_source: SampleSource, desired_source: SampleSource, rate: float | None) -> SignalPair:
    """Read the input and the desired signal, and truncate them to their common length if they differ slightly.

    Args:
        input_source: The input signal.
        desired_source: The desired signal.
        rate: The sample rate in Hz, for signals that state none.

    Returns:
        The two signals.

    Raises:
        InputError: If a signal is invalid, or the two differ in rate, in scale or greatly in length.
    """
    input_signal = _read_signal("input", "the input", input_source)
    desired_signal = _read_signal("desired", "the desired signal", desired_source)
    common_rate = _resolve_rate(input_signal, desired_signal, rate)
    length_notice = _compare_lengths(input_signal, desired_signal)
    _validate_scale(input_signal, desired_signal)
    _validate_scale(desired_signal, input_signal)
    length = min(input_signal.length, desired_signal.length)
    dtype = np.result_type(input_signal.samples.values, desired_signal.samples.values)
    input_values = input_signal.samples.values[:length].astype(dtype, copy=False)
    desired_values = desired_signal.samples.values[:length].astype(dtype, copy=False)
    _validate_energy("input", input_values)
    _validate_energy("desired", desired_values)
    return SignalPair(input_values, desired_values, common_rate, input_signal.name, desired_signal.name, length_notice)


def _read_signal(option: str, description: str, source: SampleSource) -> _Signal:
    if isinstance(source, str) and source.lstrip().startswith("{"):
        source = parse_value(source, option)
        if not isinstance(source, dict):
            raise InputError(f'{option}: write the table in TOML syntax, such as {{ file = "far.wav", channel = 0 }}.')
    if isinstance(source, str | os.PathLike):
        source = {"file": source}
    if not isinstance(source, dict):
        return _Signal(Samples(validate_samples(option, source), None), description, None)
    selection = to_toml_types(source, option)
    return _Signal(read_samples(option, selection, Path.cwd(), limits.MAX_SAMPLES), description, selection)


def _resolve_rate(input_signal: _Signal, desired_signal: _Signal, rate: float | None) -> float | None:
    input_rate = input_signal.samples.rate
    desired_rate = desired_signal.samples.rate
    if input_rate and desired_rate and input_rate != desired_rate:
        faster = input_signal if input_rate > desired_rate else desired_signal
        table_text = _format_resampled_selection(faster, min(input_rate, desired_rate))
        raise InputError(
            f"The input is at {input_rate:.12g} Hz, but the desired signal at {desired_rate:.12g} Hz. "
            f"Resample {faster.description} with the table syntax: {table_text}."
        )
    file_rate = input_rate or desired_rate
    if rate is None:
        return file_rate
    rate = values.validate_number("rate", rate, _RATE_SPEC)
    if file_rate not in (None, rate):
        raise InputError(
            f"rate: {rate:g} Hz differs from the files' {file_rate:g} Hz. To resample, use the table syntax."
        )
    return rate


def _format_resampled_selection(signal: _Signal, rate: float) -> str:
    """Return the table, as text, that selects the same samples as `signal`'s, at `rate`."""
    selection = dict(signal.selection or {})
    if signal.samples.source_rate is None:  # Its `rate` only stated the rate, and would not resample.
        selection["source_rate"] = selection["rate"]
    if "length" in selection:
        selection["length"] = max(math.floor(signal.length * rate / (signal.samples.rate or rate)), 1)
    selection["rate"] = int(rate) if rate.is_integer() else rate
    return format_table_syntax(selection)


def _compare_lengths(input_signal: _Signal, desired_signal: _Signal) -> str | None:
    """Return the notice for lengths that differ slightly, or None if they are equal."""
    shorter, longer = sorted((input_signal, desired_signal), key=lambda signal: signal.length)
    excess = longer.length - shorter.length
    if not excess:
        return None
    lengths = f"The input has {input_signal.length:,} samples, but the desired signal {desired_signal.length:,}."
    if excess <= MAX_LENGTH_DIFFERENCE * longer.length:
        return (
            f"{lengths} Using their common length, {shorter.length:,}, "
            f"without the last {format_count(excess, 'sample')} of {longer.description}."
        )
    advice = f"cut {longer.description} to its first {shorter.length:,} samples"
    if longer.selection is not None:
        advice += f": {format_table_syntax(longer.selection | {'length': shorter.length})}"
    raise InputError(
        f"{lengths} That is a difference of over {MAX_LENGTH_DIFFERENCE:.0%}. "
        f"If they start together and have the same rate, {advice}."
    )


def _validate_energy(option: str, samples: NDArray[Any]) -> None:
    if not samples.any():
        raise InputError(f"{option}: the signal is silent: every sample is 0.")
    energy = np.vdot(samples, samples).real
    if not 0 < energy < _MAX_ENERGY:
        raise InputError(f"{option}: the signal's energy, {energy:g}, must be above 0 and below {_MAX_ENERGY:g}.")


def _validate_scale(scaled: _Signal, other: _Signal) -> None:
    """Reject unscaled integer samples in `other` if `scaled` is audio that was scaled to ±1."""
    if not scaled.samples.is_scaled or other.samples.is_scaled:
        return
    samples = other.samples.values
    if samples.real.max() > _MIN_UNSCALED_PEAK and (samples == samples.round()).all():
        raise InputError(
            f"{scaled.name} is scaled to ±1, but {other.name} holds unscaled integer counts. "
            "Divide them by their full scale: 32,768 for 16-bit counts."
        )
