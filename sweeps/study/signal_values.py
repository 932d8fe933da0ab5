"""Parse the values of signal keys that are neither numbers nor labels: systems, input filters and recordings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import Field

from mixture.signals.inputs import InputFilter, Recording
from mixture.signals.keys import MAX_TAPS
from mixture.signals.spec import System
from mixture.types import ParameterSpec
from sweeps.common.errors import InputError
from sweeps.study import limits
from sweeps.study.forms import parse_list
from sweeps.study.shapes import TableModel, validate_shape
from sweeps.study.values import format_value, validate_number, validate_values

_COEFFICIENT = ParameterSpec("tap", least=-1e50, most=1e50)
_SAMPLE_RATE = ParameterSpec("rate")


class _SystemTable(TableModel):
    """A complex or named system. A system that was read from a file has this form."""

    real: Any = Field(description="Write complex taps as { real = [...], imag = [...] }.")
    imag: Any = None
    name: Any = None
    rate: Any = None
    file: Any = None


class _InputFilterTable(TableModel):
    """An ARMA filter, in the convention of `scipy.signal.lfilter`."""

    b: Any = Field(description="For an all-pole filter, b = [1].")
    a: Any = Field(default_factory=lambda: [1])
    name: Any = None


def parse_coefficients(key_path: str, raw_value: Any, max_count: int = MAX_TAPS) -> tuple[float, ...]:
    """Parse a list of real coefficients.

    Args:
        key_path: The dotted key that an error names.
        raw_value: The unvalidated value.
        max_count: The maximum length of the list.

    Returns:
        At least one finite number.

    Raises:
        InputError: If `raw_value` is not such a list.
    """
    if not isinstance(raw_value, list):
        raise InputError(f"{key_path}: expected a list of taps, such as [0.5, -0.2], not {format_value(raw_value)}.")
    if len(raw_value) > max_count:
        raise InputError(f"{key_path}: {len(raw_value):,} taps is past the limit of {max_count:,}. Shorten it.")
    return tuple(validate_values(key_path, parse_list(key_path, raw_value), _COEFFICIENT).tolist())


def parse_input_filter(key_path: str, raw_value: Any) -> InputFilter:
    """Parse `{ b = [...], a = [...] }`.

    Args:
        key_path: The dotted key that an error names.
        raw_value: The unvalidated value.

    Returns:
        A stable filter with a nonzero response.

    Raises:
        InputError: If `raw_value` is not such a filter.
    """
    if not isinstance(raw_value, dict):
        raise InputError(f"{key_path}: write it as {{ b = [...], a = [...] }}, not {format_value(raw_value)}.")
    table = validate_shape(key_path, raw_value, _InputFilterTable)
    numerator = parse_coefficients(f"{key_path}.b", table.b, limits.MAX_NUMERATOR_TAPS)
    denominator = parse_coefficients(f"{key_path}.a", table.a, limits.MAX_DENOMINATOR_TAPS)
    if not denominator[0] or not any(numerator):
        raise InputError(f"{key_path}: neither a[0] nor all of b may be zero.")
    input_filter = InputFilter(numerator, denominator)
    if np.isnan(input_filter.predictors).any():
        raise InputError(f"{key_path}.a: this filter is unstable. Its poles must lie inside the unit circle.")
    return input_filter


@dataclass
class SampleParser:
    """Parses the systems and recordings of one study, and checks that their sample rates agree.

    Attributes:
        recordings: The loaded recordings, by the path of their copy.
        steps: The length of a trial, which is the minimum length of a recording.
    """

    recordings: Mapping[str, Recording]
    steps: int
    _origins_by_rate: dict[float, str] = field(default_factory=dict)

    def parse_system(self, key_path: str, raw_value: Any) -> System:
        """Parse a list of taps, or `{ real = [...], imag = [...] }`.

        Args:
            key_path: The dotted key that an error names.
            raw_value: The unvalidated value, with any file already inlined.

        Returns:
            The taps, which are complex only if an imaginary part is nonzero.

        Raises:
            InputError: If `raw_value` is not a system.
        """
        if not isinstance(raw_value, dict):
            return parse_coefficients(key_path, raw_value)
        self._record_rate(key_path, raw_value)
        table = validate_shape(key_path, raw_value, _SystemTable)
        real = parse_coefficients(key_path, table.real)
        if "imag" not in table.model_fields_set:
            return real
        imag = parse_coefficients(key_path, table.imag)
        if len(real) != len(imag):
            raise InputError(f"{key_path}: `real` has {len(real)} taps but `imag` has {len(imag)}.")
        return tuple(map(complex, real, imag)) if any(imag) else real

    def parse_recording(self, key_path: str, raw_value: Any, choices: tuple[str, ...] = ()) -> Recording | str:
        """Parse a reference to a loaded recording, or a label that the key takes in place of one.

        Args:
            key_path: The dotted key that an error names.
            raw_value: The unvalidated value, with any file or array already replaced by a table with `copy`.
            choices: The valid labels, such as the noise distributions.

        Returns:
            The recording, or the label as `choices` spells it.

        Raises:
            InputError: If `raw_value` is neither, or the recording is shorter than `steps`.
        """
        if isinstance(raw_value, dict) and raw_value.get("copy") in self.recordings:
            self._record_rate(key_path, raw_value)
            recording = self.recordings[raw_value["copy"]]
            if len(recording.samples) < self.steps:
                raise InputError(
                    f"{key_path}: {raw_value['name']} has {len(recording.samples):,} samples, "
                    f"fewer than the {self.steps:,} steps."
                )
            return recording
        if not choices:
            raise InputError(f"{key_path}: expected a file, or in Python a NumPy array, not {format_value(raw_value)}.")
        return str(validate_values(key_path, np.array(str(raw_value), object), choices).item())

    def check_sample_rates(self) -> None:
        """Raise `InputError` if the study has a recording, and the values parsed so far state different rates."""
        if not self.recordings or len(self._origins_by_rate) < 2:
            return
        rates = ", ".join(f"{origin} is at {rate:g} Hz" for rate, origin in self._origins_by_rate.items())
        raise InputError(
            f"signal: {rates}. Resample with the table syntax: {{ file = …, rate = {min(self._origins_by_rate):g} }}."
        )

    def _record_rate(self, key_path: str, table: dict[str, Any]) -> None:
        if "rate" in table:
            rate = validate_number(f"{key_path}.rate", table["rate"], _SAMPLE_RATE)
            self._origins_by_rate[rate] = f"{key_path} ({table.get('name')})"
