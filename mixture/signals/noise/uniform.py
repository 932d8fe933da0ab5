"""Uniform noise."""

from typing import Any

from mixture.signals.component import ScalarFunction
from mixture.signals.noise.base import Noise


class UniformNoise(Noise):
    """Each real component is uniform within ±√3 standard deviations."""

    name = "uniform"
    real_cumulants = (-6 / 5, 48 / 7)

    @staticmethod
    def make_sample_generator() -> ScalarFunction:
        """Return the function that scales a word, read as a signed integer."""
        from mixture.simd.instructions import convert_int32_to_float32, convert_to_float64

        def generate(normal: Any, scale: float, words: Any, component: int, state: Any, coefficients: Any) -> Any:
            signed_integer = convert_to_float64(convert_int32_to_float32(words[component] | 1))
            return scale * (signed_integer * (3**0.5 / 2**31))

        return generate
