"""Laplace noise."""

from typing import Any

from mixture.signals.component import ScalarFunction
from mixture.signals.noise.base import Noise


class LaplaceNoise(Noise):
    """Each real component is an exponential variable with a random sign."""

    name = "laplace"
    real_cumulants = (3.0, 30.0)

    @staticmethod
    def make_sample_generator() -> ScalarFunction:
        """Return the function that takes the magnitude and the sign from one word."""
        from mixture.signals.random import apply_random_sign, compute_squared_radius
        from mixture.simd.instructions import convert_to_float64

        def generate(normal: Any, scale: float, words: Any, component: int, state: Any, coefficients: Any) -> Any:
            word = words[component]
            exponential = compute_squared_radius(word)  # Its mean square is 8.
            return scale * (convert_to_float64(apply_random_sign(word, exponential)) / 8**0.5)

        return generate
