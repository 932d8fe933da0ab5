"""What a noise declares."""

from typing import ClassVar

from mixture.signals.component import Component, ScalarFunction
from mixture.signals.inputs import Recording
from mixture.signals.keys import Role


class Noise(Component):
    """Generates the noise n, and gives its moments to the theory. It must be symmetric about zero.

    The methods' argument `variance` is σ², the value of `noise_variance` in one regime, to which `snr_db` refers.

    Attributes:
        real_cumulants: The fourth and sixth cumulants of one real component at unit variance. A distribution whose
            shape has parameters, or whose components are dependent, overrides `compute_cumulants` instead.
        state_size: The number of real values that each trial keeps between steps. They start at zero.
        measures_error: Whether the noise can correlate with the excess error, so that `mse` must be measured.
        adds_variance: Whether the class overrides `compute_total_variance`. It is set automatically.
    """

    role = Role.NOISE
    real_cumulants: ClassVar[tuple[float, float]]
    state_size: ClassVar[int] = 0
    measures_error: ClassVar[bool] = False
    adds_variance: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls.adds_variance = cls.compute_total_variance is not Noise.compute_total_variance

    @property
    def word_count(self) -> int:
        """The number of random 32-bit words that it consumes at each step: by default, one for each real component."""
        return self.signal.component_count

    @property
    def recording(self) -> Recording | None:
        """The recording that replaces the normals, if any."""
        return None

    @property
    def outlier_probability(self) -> float:
        """The probability, at each step, of the event that adds the variance beyond σ²; 1 if there is no such event."""
        return 1.0

    def compute_scale(self, variance: float) -> float:
        """Compute the scalar function's `scale`.

        Args:
            variance: σ².

        Returns:
            By default, the standard deviation of one real component.
        """
        return self.compute_normal_scale(variance)

    def compute_total_variance(self, variance: float) -> float:
        """Compute E|n|², which `mse` and the theory use.

        Args:
            variance: σ².

        Returns:
            By default, `variance`.
        """
        return variance

    def compute_cumulants(self, variance: float) -> tuple[float, float]:
        """Compute the fourth and sixth cumulants of the noise scaled to E|n|² = 1.

        For real noise, E n⁴ = 3 + κ₄ and E n⁶ = 15 + 15 κ₄ + κ₆. For complex noise, E|n|⁴ = 2 + κ₄ and
        E|n|⁶ = 6 + 9 κ₄ + κ₆.

        Args:
            variance: σ².

        Returns:
            κ₄ and κ₆. By default they follow from `real_cumulants`, for independent real and imaginary parts.
        """
        fourth, sixth = self.real_cumulants
        component_count = self.signal.component_count
        return fourth / component_count, sixth / component_count**2

    @staticmethod
    def make_sample_generator() -> ScalarFunction | None:
        """Return `generate(normal, scale, words, component, state, coefficients)`, or `None` if the noise is `normal`.

        The function returns one real component of a sample. It is called with `component` = 0, and for a complex
        signal again with `component` = 1. `normal` is a new unit normal (or a component of `recording`) times
        `scale`. `words` holds the step's `word_count` words, and is the same in both calls.
        """
        raise NotImplementedError
