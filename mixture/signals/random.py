"""Random streams, one for each (seed, trial, stream number), as scalar functions that every backend compiles.

Each stream is Doty-Humphrey's SFC32 generator, initialized from a SplitMix64 hash of its key. The Box–Muller transform,
in single precision, turns two of its 32-bit words into two normals, whose tails reach 6.5σ.
"""

from typing import Any

import numpy as np

from mixture.jit.compiler import jit_inline
from mixture.simd.instructions import (
    cast_bits_to_float32,
    cast_float32_to_bits,
    compute_float32_sqrt,
    convert_int32_to_float32,
    convert_to_float64,
)
from mixture.simd.lanes import Lanes

# The first stream number of each purpose. Separate ranges keep each part of a signal independent of the others' sizes.
SAMPLE_STREAM = 0 << 32  # Each step's normals: the noise's, and then each tap's.
HISTORY_STREAM = 1 << 32  # A delay line's contents before the first step.
DRIFT_STREAM = 2 << 32  # A time-varying system's normals, in tap order.
NOISE_STREAM = 3 << 32  # The words of a noise that is not Gaussian.
INPUT_OFFSET_STREAM = 4 << 32  # The offset into a recorded input.
NOISE_OFFSET_STREAM = 5 << 32  # The offset into a recorded noise.

STREAM_WORD_COUNT = 3
"""The words of a stream's state: SFC32's a, b and c. Its counter follows from the step, so it is not stored."""

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_SQRT_HALF_BITS = int(np.float32(0.5**0.5).view(np.uint32))
_MANTISSA_BITS = 23
# With a Python float as an operand, a GPU would compute in double precision.
_ONE = np.float32(1)
_TWO_LOG_2 = np.float32(2 * np.log(2))
_ANGLE_UNIT = np.float32(np.pi / 2**32)


def _fit_even_series(function: Any, limit: float, term_count: int) -> tuple[float, ...]:
    """Return the coefficients, in powers of x², of a near-minimax fit to an even function on ±`limit`."""
    fit = np.polynomial.Chebyshev.interpolate(lambda square: function(np.sqrt(square)), term_count - 1, [0, limit**2])
    return tuple(fit.convert(kind=np.polynomial.Polynomial).coef.astype(np.float32))


_SINE_OVER_X = _fit_even_series(lambda x: np.sin(x) / x, np.pi / 2, 5)
_COSINE = _fit_even_series(np.cos, np.pi / 2, 5)
_LOG_OVER_X = _fit_even_series(lambda x: -4 * np.arctanh(x) / x, 3 - 8**0.5, 3)


@jit_inline
def splitmix64(word: Any) -> Any:
    """Apply SplitMix64's bijection.

    Args:
        word: A uint64, or an array of them.

    Returns:
        The hash, of the same type.
    """
    word = word + _GOLDEN_RATIO
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@jit_inline
def _hash_stream_key(seed: int, trial: int, stream: int) -> Any:
    return splitmix64(splitmix64(splitmix64(np.uint64(seed)) ^ np.uint64(trial)) ^ splitmix64(np.uint64(stream)))


@jit_inline
def compute_initial_state(seed: int, trial: int, stream: int) -> tuple[Any, Any, Any]:
    """Compute a stream's state before its first word.

    Args:
        seed: The signal's seed.
        trial: The trial's index.
        stream: The stream's number.

    Returns:
        SFC32's a, b and c, as integers below 2³².
    """
    first = _hash_stream_key(seed, trial, stream)
    second = splitmix64(first)
    third = splitmix64(second)
    shift = np.uint64(32)
    return np.int64(first >> shift), np.int64(second >> shift), np.int64(third >> shift)


@jit_inline
def compute_recording_offset(sample_count: int, seed: int, trial: int, stream: int) -> Any:
    """Compute the index of the sample that a trial reads at step 0.

    Args:
        sample_count: The recording's length.
        seed: The signal's seed.
        trial: The trial's index.
        stream: `INPUT_OFFSET_STREAM` or `NOISE_OFFSET_STREAM`.

    Returns:
        An index that is uniform in [0, `sample_count`).
    """
    return np.int64(_hash_stream_key(seed, trial, stream) % np.uint64(sample_count))


@jit_inline
def generate_word(a: Lanes, b: Lanes, c: Lanes, counter: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Advance SFC32 by one step.

    Args:
        a: The first word of its state.
        b: The second.
        c: The third.
        counter: The number of words that the stream has generated.

    Returns:
        The random word, and the new a, b and c.
    """
    word = a + b + counter
    return word, b ^ (b >> 9), c + (c << 3), ((c << 21) | (c >> 11)) + word


@jit_inline
def convert_to_uniform(word: Lanes) -> Lanes:
    """Convert a word to a uniform variable, without rounding.

    Args:
        word: A random word.

    Returns:
        `word` / 2³², a float64 in [0, 1).
    """
    high = convert_to_float64(convert_int32_to_float32(word >> 16))
    low = convert_to_float64(convert_int32_to_float32(word & 0xFFFF))
    return high * 2.0**-16 + low * 2.0**-32


@jit_inline
def compute_squared_radius(word: Lanes) -> Lanes:
    """Compute Box–Muller's squared radius, which is exponential with mean 2.

    Args:
        word: A random word. Its upper 31 bits give a uniform U in (0, 1].

    Returns:
        −2 ln U, as a float32.
    """
    uniform_bits = cast_float32_to_bits(convert_int32_to_float32((word >> 1) | 1))
    # U = 2^(exponent − 31) · mantissa, with the mantissa within a factor √2 of 1, where ln = 2 artanh converges fast.
    exponent = (uniform_bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = cast_bits_to_float32(uniform_bits - (exponent << _MANTISSA_BITS))
    x = (mantissa - _ONE) / (mantissa + _ONE)
    square = x * x
    c = _LOG_OVER_X
    return convert_int32_to_float32(31 - exponent) * _TWO_LOG_2 + x * (c[0] + square * (c[1] + square * c[2]))


@jit_inline
def _evaluate_quartic(c: tuple[float, ...], x: Lanes) -> Lanes:
    return c[0] + x * (c[1] + x * (c[2] + x * (c[3] + x * c[4])))


@jit_inline
def apply_random_sign(word: Lanes, magnitude: Lanes) -> Lanes:
    """Negate a value if a word's lowest bit is set.

    Args:
        word: A random word.
        magnitude: A float32.

    Returns:
        ±`magnitude`.
    """
    return cast_bits_to_float32(cast_float32_to_bits(magnitude) ^ (word << 31))


@jit_inline
def compute_normal_pair(squared_radius: Lanes, angle_bits: Lanes) -> tuple[Lanes, Lanes]:
    """Complete the Box–Muller transform.

    Args:
        squared_radius: The result of `compute_squared_radius`.
        angle_bits: Another random word.

    Returns:
        Two independent unit normals, as float32.
    """
    # The angle covers half of the circle, and the radius's sign selects the half.
    radius = apply_random_sign(angle_bits, compute_float32_sqrt(squared_radius))
    angle = convert_int32_to_float32(angle_bits | 1) * _ANGLE_UNIT
    square = angle * angle
    return radius * _evaluate_quartic(_COSINE, square), radius * angle * _evaluate_quartic(_SINE_OVER_X, square)


@jit_inline
def convert_to_normals(radius_bits: Lanes, angle_bits: Lanes) -> tuple[Lanes, Lanes]:
    """Apply the whole Box–Muller transform.

    Args:
        radius_bits: A random word.
        angle_bits: Another random word.

    Returns:
        Two independent unit normals, as float64.
    """
    first, second = compute_normal_pair(compute_squared_radius(radius_bits), angle_bits)
    return convert_to_float64(first), convert_to_float64(second)
