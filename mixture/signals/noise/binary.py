"""Binary noise."""

from typing import Any

from mixture.signals.component import ScalarFunction
from mixture.signals.noise.base import Noise


class BinaryNoise(Noise):
    """Each real component is plus or minus its standard deviation, with equal probability."""

    name = "binary"
    real_cumulants = (-2.0, 16.0)

    @staticmethod
    def make_sample_generator() -> ScalarFunction:
        """Return the function that takes the sign from a word's lowest bit."""
        from mixture.signals.random import apply_random_sign
        from mixture.simd.instructions import convert_int32_to_float32, convert_to_float64

        def generate(normal: Any, scale: float, words: Any, component: int, state: Any, coefficients: Any) -> Any:
            word = words[component]
            one = convert_int32_to_float32((word & 0) | 1)
            return scale * convert_to_float64(apply_random_sign(word, one))

        return generate
