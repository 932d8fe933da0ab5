"""Block-by-block processing of a caller's arrays, which `sweeps.Filter` and `sweeps.Mixture` share."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixture.backends.recorded.stages import BLOCK_LENGTH, DivergenceThresholds, Stage
from mixture.rules import Rule
from mixture.types import Floats
from sweeps.common.errors import InputError
from sweeps.engine.rule_validation import validate_recorded_rule
from sweeps.samples.reader import validate_samples

Array = NDArray[Any]


@dataclass(frozen=True)
class ProcessResult:
    """The result of one call to `process`. Every value is NaN from the sample at which the stage diverges.

    Attributes:
        output: The output [sample], before each sample's update.
        error: The desired signal minus the output [sample].
        weights: The weights [weight] after the last sample or, with `history`, [sample, weight] before each update.
        diverged_at: The index of the sample at which the stage diverged, counted over all calls, or None.
    """

    output: Array
    error: Array
    weights: Array
    diverged_at: int | None


class StreamProcessor(ABC):
    """An adaptive stage that keeps its state between calls to `process`."""

    # With slots, assigning a parameter such as `mu` raises an error instead of being silently ignored.
    __slots__ = ("_member_count", "_parameters", "_rule", "_stage", "_thresholds", "_validated_fields")

    def __init__(self, stage: Stage, rule: type[Rule], parameters: Sequence[float], member_count: int = 0) -> None:
        """Wrap a stage.

        Args:
            stage: The backend's stage, which holds the weights and the rule's state.
            rule: Its rule.
            parameters: The rule's parameters, in the order of `rule.keys`.
            member_count: The number of members of a mixture; 0 for a filter.
        """
        self._stage = stage
        self._rule = rule
        self._parameters = list(parameters)
        self._member_count = member_count
        self._thresholds = DivergenceThresholds()
        self._validated_fields: set[bool] = set()  # The values of `is_complex` for which the rule is validated.

    @property
    def weights(self) -> Array:
        """The current weights [weight]. Those of a `Filter` may be assigned, to start from a known system."""
        return self._to_public_weights(self._stage.weights)

    @weights.setter
    def weights(self, weights: ArrayLike) -> None:
        if self._member_count:
            raise InputError("weights: a mixture's weights cannot be assigned. Pass `start` to its constructor.")
        if np.size(weights) != len(self.weights):
            raise InputError(f"weights: expected one for each of the {len(self.weights)} taps, not {np.size(weights)}.")
        self._stage.weights = validate_samples("weights", weights).copy()

    def process(self, input: ArrayLike, desired: ArrayLike, *, history: bool = False) -> ProcessResult:
        """Filter and adapt on the next samples. Consecutive calls give exactly what one call on all samples would.

        Args:
            input: Samples [sample] for a delay line, or regressors [sample, tap].
            desired: The desired signal [sample].
            history: Whether to return the weights before every sample, not only those after the last.

        Returns:
            The output, the error and the weights. If the stage diverges, a warning is also issued.

        Raises:
            InputError: The signals are invalid or differ in length, or a custom rule is invalid for their field.
        """
        previous_diverged_at = self._stage.diverged_at
        weight_count = len(self.weights)
        if not np.size(input) and not np.size(desired):
            weights = np.empty((0, weight_count)) if history else self.weights.copy()
            return ProcessResult(np.empty(0), np.empty(0), weights, previous_diverged_at)

        input_samples, desired_samples = _validate_signals(input, desired)
        dtype = np.result_type(input_samples, desired_samples, self._stage.weights)
        self._validate_for_input(input_samples, dtype.kind == "c")
        sample_count = len(desired_samples)
        error = np.empty(sample_count, dtype)
        weight_history = np.empty((sample_count if history else 0, weight_count), dtype)
        for start in range(0, sample_count, BLOCK_LENGTH):
            block = slice(start, start + BLOCK_LENGTH)
            input_block = input_samples[block]
            desired_block = desired_samples[block].astype(dtype, copy=False)
            thresholds = self._thresholds.compute_block(input_block, desired_block)
            error[block], block_weights = self._process_block(input_block, desired_block, thresholds, history)
            if history:
                weight_history[block] = self._to_public_weights(block_weights)

        diverged_at = self._stage.diverged_at
        if diverged_at != previous_diverged_at:
            warnings.warn(f"{type(self).__name__} diverged at sample {diverged_at}.", stacklevel=2)
        weights = weight_history if history else self.weights.copy()
        return ProcessResult(desired_samples - error, error, weights, diverged_at)

    def _to_public_weights(self, adapted_weights: Array) -> Array:
        """Convert the weights [..., weight] that the rule adapts to those that the caller sees."""
        return adapted_weights

    def _validate_for_input(self, input_samples: Array, is_complex: bool) -> None:
        """Dry-run and compile a custom rule, once for each field."""
        if is_complex in self._validated_fields:
            return
        validate_recorded_rule(self._rule, len(self._stage.weights), self._parameters, self._member_count, is_complex)
        self._validated_fields.add(is_complex)

    @abstractmethod
    def _process_block(
        self, input_block: Array, desired_block: Array, thresholds: Floats, history: bool
    ) -> tuple[Array, Array]:
        """Return the errors [sample] and, with `history`, the adapted weights [sample, weight] before each update."""


def _validate_signals(raw_input: ArrayLike, raw_desired: ArrayLike) -> tuple[Array, Array]:
    """Return the input as samples [sample] or regressors [sample, tap], and the desired signal [sample]."""
    input_array = np.asarray(raw_input)
    if input_array.ndim == 2 and len(input_array) == np.size(raw_desired) and input_array.shape[1] > 1:
        input_samples = validate_samples("input", input_array.ravel()).reshape(input_array.shape)
    else:
        input_samples = validate_samples("input", input_array)
    desired_samples = validate_samples("desired", raw_desired)
    if len(input_samples) != len(desired_samples):
        raise InputError(
            f"The input has {len(input_samples):,} samples, but the desired signal {len(desired_samples):,}."
        )
    return input_samples, desired_samples
