"""Choose the kernel for each filter, from a table of the kernels."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mixture.backends.cpu.kernels import long_filters
from mixture.backends.cpu.kernels.filters import compile_gain_filter, compile_general_filter
from mixture.rules import Rule
from mixture.signals.spec import Signal
from mixture.simd.lanes import LANE_COUNT, NARROW_LANE_COUNT, WIDE_LANE_COUNT

MAX_LANE_SLICE_BYTES = 2**23
"""A filter whose state would outgrow the last-level cache runs on fewer lanes at a time."""

_HALF_WIDTH_TAPS = range(104, 193)
"""At these lengths half of the lanes fit in the first-level cache, and all of them do not."""

_MAX_UNROLLED_TAPS = 8


class FilterShape(NamedTuple):
    """What the choice of a kernel depends on.

    Attributes:
        rule: The filter's rule.
        taps: Its length.
        state_size: The size of the rule's state.
        signal: Its signal.
    """

    rule: type[Rule]
    taps: int
    state_size: int
    signal: Signal


class FilterKernel(NamedTuple):
    """One row of `FILTER_KERNELS`.

    Attributes:
        is_applicable: Whether the kernel can run a filter, and is faster on it than the later rows.
        build: Returns the cfunc, and the number of vectors that it needs after the weights.
    """

    is_applicable: Callable[[FilterShape], bool]
    build: Callable[[FilterShape], tuple[Any, int]]


def _is_gain_on_fixed_system(shape: FilterShape) -> bool:
    return shape.rule.gain is not None and not shape.signal.drift


def _is_long_on_delay_line(shape: FilterShape) -> bool:
    return _is_gain_on_fixed_system(shape) and shape.signal.delay_line and shape.taps >= long_filters.MIN_TAPS


def _build_long(shape: FilterShape) -> tuple[Any, int]:
    return long_filters.compile_long_filter(shape.rule, shape.signal.is_complex), long_filters.STATE_SIZE


def _build_gain(shape: FilterShape) -> tuple[Any, int]:
    constant_taps = shape.taps if shape.taps <= _MAX_UNROLLED_TAPS else 0
    return compile_gain_filter(shape.rule, shape.signal.is_complex, constant_taps), shape.state_size


def _choose_general_width(shape: FilterShape) -> int:
    is_complex = shape.signal.is_complex
    has_small_state = shape.state_size <= 2 * shape.taps
    if WIDE_LANE_COUNT == LANE_COUNT and not is_complex and shape.taps in _HALF_WIDTH_TAPS and has_small_state:
        return NARROW_LANE_COUNT
    lane_bytes = shape.state_size * (16 if is_complex else 8)
    if WIDE_LANE_COUNT * lane_bytes <= MAX_LANE_SLICE_BYTES:
        return WIDE_LANE_COUNT
    # Complex arithmetic does not vectorize well over taps.
    if is_complex or WIDE_LANE_COUNT // 4 * lane_bytes <= MAX_LANE_SLICE_BYTES:
        return WIDE_LANE_COUNT // 4
    return 1


def _build_general(shape: FilterShape) -> tuple[Any, int]:
    width = _choose_general_width(shape)
    regressor_copy_size = shape.taps if width == 1 else 0
    return compile_general_filter(shape.rule, shape.signal.is_complex, width), shape.state_size + regressor_copy_size


FILTER_KERNELS = (
    FilterKernel(_is_long_on_delay_line, _build_long),
    FilterKernel(_is_gain_on_fixed_system, _build_gain),
    FilterKernel(lambda shape: True, _build_general),
)
"""From the fastest to the most general."""


def build_filter_kernel(shape: FilterShape) -> tuple[Any, int]:
    """Compile the first applicable kernel, or load it from the cache.

    Args:
        shape: The filter.

    Returns:
        The cfunc, and the number of vectors that it needs after the weights.
    """
    kernel = next(kernel for kernel in FILTER_KERNELS if kernel.is_applicable(shape))
    return kernel.build(shape)
