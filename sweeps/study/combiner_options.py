"""A mixture's `start` and `clip`. A list of numbers is one value, which the cube labels "0.9/0.1" or "0..1"."""

from typing import Any

import numpy as np

from mixture.graph.stages import CombinerOptions
from mixture.types import ParameterSpec
from sweeps.common.errors import InputError
from sweeps.study.settings import VectorType
from sweeps.study.signal_values import parse_coefficients
from sweeps.study.values import format_value, is_number

_START_SEPARATOR = "/"
_CLIP_SEPARATOR = ".."
_SUM_TOLERANCE = 1e-6
_CLIP_TOLERANCE = 1e-12


def _format_start_label(key_path: str, raw_value: Any) -> str:
    _check_number_list(key_path, raw_value)
    return _join_numbers(parse_coefficients(key_path, raw_value), _START_SEPARATOR)


def _format_clip_label(key_path: str, raw_value: Any) -> str:
    _check_number_list(key_path, raw_value)
    if len(raw_value) != 2 or raw_value[0] >= raw_value[1]:
        raise InputError(
            f"{key_path}: write the least and the greatest weight, such as [0, 1], not {format_value(raw_value)}."
        )
    return _join_numbers(raw_value, _CLIP_SEPARATOR)


def _check_number_list(key_path: str, raw_value: Any) -> None:
    if not isinstance(raw_value, list) or not all(map(is_number, raw_value)) or any(np.isnan(raw_value)):
        raise InputError(f"{key_path}: expected a list of numbers, not {format_value(raw_value)}.")


def _join_numbers(numbers: tuple[float, ...], separator: str) -> str:
    return separator.join(repr(float(number)).removesuffix(".0") for number in numbers)


OPTION_KEYS = {
    "start": VectorType(ParameterSpec("start", least=-1e6, most=1e6), _format_start_label),
    "clip": VectorType(ParameterSpec("clip", least_allowed=False, most=1e50), _format_clip_label),
}
"""The keys of a mixture that make up its `CombinerOptions`."""


def parse_options(start: str | float | None, clip: str | float | None) -> CombinerOptions:
    """Convert one cell's coordinates to combiner options.

    Args:
        start: The label of all initial weights, the first member's weight, or None for equal weights.
        clip: The label of both limits, a number c for the limits ±c, or None for no limits.

    Returns:
        The options.
    """
    weights = tuple(map(float, start.split(_START_SEPARATOR))) if isinstance(start, str) else start
    if clip is None:
        return CombinerOptions(weights)
    if isinstance(clip, str):
        minimum, maximum = map(float, clip.split(_CLIP_SEPARATOR))
        return CombinerOptions(weights, (minimum, maximum))
    return CombinerOptions(weights, (-clip, clip))


def check_options(key_path: str, options: CombinerOptions, member_count: int, is_affine: bool, is_convex: bool) -> None:
    """Check that the initial weights of one cell are feasible.

    Args:
        key_path: The dotted key of the mixture's table.
        options: The cell's options.
        member_count: The cell's number of members.
        is_affine: Whether the weights must sum to 1.
        is_convex: Whether the weights must also be non-negative.

    Raises:
        InputError: If the initial weights have the wrong count or sum, or violate convexity or `clip`.
    """
    if isinstance(options.start, tuple):
        if len(options.start) != member_count:
            raise InputError(
                f"{key_path}.start: there are {len(options.start)} weights for {member_count} members. "
                "To sweep it, give a list of lists, or a range of the first member's weight."
            )
        if is_affine and abs(sum(options.start) - 1) > _SUM_TOLERANCE:
            raise InputError(f"{key_path}.start: these weights must add up to 1, not {sum(options.start):g}.")
    weights = options.compute_initial_weights(member_count, False)
    if is_convex and weights.min() < 0:
        raise InputError(
            f"{key_path}.start: a convex mixture's weights cannot be negative, but one is {weights.min():g}."
        )
    if options.clip is None:
        return
    minimum, maximum = options.clip
    if weights.min() < minimum - _CLIP_TOLERANCE or weights.max() > maximum + _CLIP_TOLERANCE:
        raise InputError(f"{key_path}.clip: the initial weights, {weights.tolist()}, lie outside it. Set `start`.")
