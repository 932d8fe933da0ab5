"""The scenarios: how the input, the system's output and the noise form the problem that the filters solve."""

from typing import Any, ClassVar

from numpy.typing import NDArray

from mixture.signals.component import Component, ScalarFunction
from mixture.signals.keys import Role


class Scenario(Component):
    """Forms the regressor, the desired signal and the reference weights at each step.

    Attributes:
        has_own_regressor: Whether the filters read a delay line that the scenario writes, instead of the input.
            That line is zero before the first step, and the signal's regressor must be a delay line.
        measures_error: Whether `mse` is measured. Clear it only if `mse` is exactly `emse` plus the noise's power.
    """

    role = Role.SCENARIO
    has_own_regressor: ClassVar[bool] = False
    measures_error: ClassVar[bool] = True

    @property
    def input_length(self) -> int:
        """The number of input samples that the scalar function reads at each step."""
        return 0

    def compute_reference_weights(self) -> NDArray[Any] | None:
        """Return the weights that `msd` refers to, as [regime, `signal.taps`]; `None` for the system's own."""
        return None

    @staticmethod
    def make_sample_generator() -> ScalarFunction:
        """Return `generate(inputs, output, noise, regressor, coefficients, sizes) -> (target, noise)`.

        `inputs` is the input's window, newest sample first, and `output` is the system's noise-free output. If
        `has_own_regressor`, the function sets `regressor[0]`; otherwise `regressor` is `inputs`. The desired signal
        is the sum of the two results, and a filter's excess error is `target` minus its output.
        """
        raise NotImplementedError


class Identification(Scenario):
    """System identification: the regressor u is the input, and d = Σₖ w_o[k] u[k] + n."""

    name = "identification"
    measures_error = False

    @staticmethod
    def make_sample_generator() -> ScalarFunction:
        """Return the function that passes the system's output and the noise through."""

        def generate(inputs: Any, output: Any, noise: Any, regressor: Any, coefficients: Any, sizes: Any) -> Any:
            return output, noise

        return generate


SCENARIOS: dict[str, type[Scenario]] = {scenario.name: scenario for scenario in (Identification,)}
"""The values of the key `scenario`. The first is the default."""
