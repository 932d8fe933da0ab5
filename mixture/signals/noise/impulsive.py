"""Impulsive (Bernoulli–Gaussian) noise."""

from typing import Any

from mixture.signals.component import ScalarFunction
from mixture.signals.keys import MAX_VARIANCE, POWER_UNITS, declare_number
from mixture.signals.noise.base import Noise
from mixture.types import ParameterSpec


class ImpulsiveNoise(Noise):
    """Gaussian noise of variance σ², plus with probability `impulse_probability` a Gaussian of `impulse_variance`.

    `snr_db` refers to σ² alone. A complex impulse is circular: it affects both components of a sample together.
    """

    name = "impulsive"
    keys = (
        declare_number(ParameterSpec("impulse_probability", most=1), "probability of an impulse at each step"),
        declare_number(ParameterSpec("impulse_variance", most=MAX_VARIANCE), "variance of an impulse", POWER_UNITS),
    )
    word_count = 3  # One decides whether an impulse occurs, and two give its pair of normals.

    @property
    def outlier_probability(self) -> float:
        """The probability of an impulse."""
        return self.get_parameter("impulse_probability")

    def compute_total_variance(self, variance: float) -> float:
        """Return the background's `variance` plus the impulses' mean power."""
        return variance + self.get_parameter("impulse_probability") * self.get_parameter("impulse_variance")

    def compute_cumulants(self, variance: float) -> tuple[float, float]:
        """Return κ₄ and κ₆ of the Gaussian mixture whose background has `variance`."""
        total_variance = self.compute_total_variance(variance)
        if not total_variance:
            return 0.0, 0.0
        # The noise is Gaussian with a random variance. Its cumulants are that variance's second and third central
        # moments, times the Gaussian's fourth and sixth moments.
        probability = self.get_parameter("impulse_probability")
        ratio = self.get_parameter("impulse_variance") / total_variance
        second_moment = probability * (1 - probability) * ratio * ratio
        third_moment = second_moment * (1 - 2 * probability) * ratio
        if self.signal.is_complex:
            return 2 * second_moment, 6 * third_moment
        return 3 * second_moment, 15 * third_moment

    def compute_coefficients(self) -> list[float]:
        """Return the probability of an impulse, and the standard deviation of each of its real components."""
        impulse_scale = self.compute_normal_scale(self.get_parameter("impulse_variance"))
        return [self.get_parameter("impulse_probability"), impulse_scale]

    @staticmethod
    def make_sample_generator() -> ScalarFunction:
        """Return the function that adds an occasional impulse to the background's normal."""
        from mixture.signals.random import convert_to_normals, convert_to_uniform
        from mixture.simd.functions import where

        def generate(normal: Any, scale: float, words: Any, component: int, state: Any, coefficients: Any) -> Any:
            probability = coefficients[0]
            impulse_scale = coefficients[1]
            real, imaginary = convert_to_normals(words[1], words[2])
            impulse = impulse_scale * (imaginary if component else real)
            return normal + where(convert_to_uniform(words[0]) < probability, impulse, 0.0)

        return generate
