"""Filters and combiners on one given signal, a block at a time. With a single trial, it is the taps that vectorize."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.backends.stages import compute_regressor_entry, get_target_index
from mixture.graph.stages import CombinerOptions
from mixture.jit.compiler import compile_kernel, synchronized_cache
from mixture.rules import Rule
from mixture.rules.clipping import clip_weights
from mixture.rules.compiler import SCALAR_FASTMATH_FLAGS, compile_rule, get_rule_cache_name
from mixture.signals.spec import DIVERGENCE_RATIO
from mixture.simd.scalars import make_scalar_view
from mixture.types import Floats

Array = NDArray[Any]

BLOCK_LENGTH = 4096
"""A number of samples for which a block's buffers stay in cache."""

_NO_MEMBER_OUTPUTS = np.zeros((1, 1))


@synchronized_cache
def _compile_stage_kernel(rule: type[Rule], is_complex: bool) -> Any:
    compiled_rule = compile_rule(rule, True)
    start = compiled_rule.start
    step = compiled_rule.step

    def advance_stage(
        weights: Array,
        rule_state: Array,
        parameters: Any,
        clip_limits: tuple[float, float],
        is_first_block: bool,
        regressors: Array,
        offset: int,
        stride: int,
        targets: Array,
        member_outputs: Array,
        thresholds: Floats,
        errors: Array,
        weight_history: Array,
    ) -> int:
        """Returns the steps taken before the squared error first exceeded its threshold."""
        w = make_scalar_view(weights, 0, len(weights), 1)
        state = make_scalar_view(rule_state, 0, len(rule_state), 1)
        regressor_view = make_scalar_view(regressors, 0, len(regressors), 1)
        if is_first_block:
            start(w, state, *parameters)
        is_clipped = clip_limits[0] > -np.inf or clip_limits[1] < np.inf
        is_affine = member_outputs.shape[1] - 1 > len(w)
        for t in range(len(targets)):
            for k in range(weight_history.shape[1]):
                weight_history[t, k] = w[k]
            u = regressor_view[offset + t * stride : offset + t * stride + len(w)]
            outputs = member_outputs[min(t, len(member_outputs) - 1)]
            error = step(w, u, targets[t], 0.0, state, outputs[:-1], outputs[-1], parameters)
            errors[t] = error
            if not error.real**2 + error.imag**2 <= thresholds[t]:
                return t
            if is_clipped:
                clip_weights(w, clip_limits[0], clip_limits[1], is_affine)
        return len(targets)

    return compile_kernel(advance_stage, get_rule_cache_name(rule), is_complex, fastmath=SCALAR_FASTMATH_FLAGS)


class DivergenceThresholds:
    """A stage diverges when its squared error exceeds `DIVERGENCE_RATIO` times the signals' peak power so far."""

    def __init__(self) -> None:
        self._peak_power = 0.0

    def compute_block(self, inputs: Array, desired: Array) -> Floats:
        """Compute the thresholds of the next block.

        Args:
            inputs: [sample] or [sample, tap].
            desired: [sample].

        Returns:
            [sample].
        """
        powers = np.maximum((abs(inputs) ** 2).reshape(len(desired), -1).max(axis=1), abs(desired) ** 2)
        powers[0] = max(powers[0], self._peak_power)
        peak_powers = np.maximum.accumulate(powers)
        self._peak_power = peak_powers[-1]
        return DIVERGENCE_RATIO * peak_powers


class Stage:
    """A filter or a combiner, with its state between blocks. From its divergence on, its errors and weights are NaN.

    Args:
        rule: The adaptation rule.
        parameters: The values of the rule's keys, with any padding.
        weights: [weight]; the initial weights.
        options: A combiner's options.

    Attributes:
        weights: [weight]; the present weights.
        sample_count: The samples processed so far.
        diverged_at: The sample at which it diverged, or `None`.
    """

    def __init__(
        self, rule: type[Rule], parameters: Sequence[float], weights: Floats, options: CombinerOptions | None = None
    ) -> None:
        self._rule = rule
        self._parameters = tuple(map(float, parameters[: len(rule.keys)]))
        self._clip_limits = (options or CombinerOptions()).clip_limits
        self._state: Array = np.zeros(rule.compute_state_size(len(weights), self._parameters))
        self.weights: Array = weights.copy()
        self.sample_count = 0
        self.diverged_at: int | None = None

    def _advance(
        self,
        regressors: Array,
        offset: int,
        stride: int,
        targets: Array,
        member_outputs: Array,
        thresholds: Floats,
        needs_weights: bool,
    ) -> tuple[Array, Array]:
        """The regressor of sample t starts at `regressors[offset + t * stride]`."""
        dtype = np.result_type(self.weights, regressors, targets)

        def convert(array: Array) -> Array:
            return np.require(array, dtype, ["C", "W"])

        self.weights = convert(self.weights)
        self._state = convert(self._state)
        errors = np.empty(len(targets), dtype)
        weight_history = np.empty((len(targets), len(self.weights) if needs_weights else 0), dtype)
        step_count = 0
        if self.diverged_at is None:
            step_count = _compile_stage_kernel(self._rule, dtype.kind == "c")(
                self.weights,
                self._state,
                self._parameters,
                self._clip_limits,
                self.sample_count == 0,
                convert(regressors),
                offset,
                stride,
                convert(targets),
                convert(member_outputs),
                thresholds,
                errors,
                weight_history,
            )
            if step_count < len(targets):
                self.diverged_at = self.sample_count + step_count
                self.weights[:] = np.nan
        errors[step_count:] = np.nan
        weight_history[step_count:] = np.nan
        self.sample_count += len(targets)
        return errors, weight_history


class FilterStage(Stage):
    """A filter. See `Stage`."""

    def process_delay_line(
        self, delay_line: Array, desired: Array, thresholds: Floats, needs_weights: bool = False
    ) -> tuple[Array, Array]:
        """Adapt to a block of an input signal.

        Args:
            delay_line: The block's input, newest first, followed by at least `taps` − 1 earlier samples.
            desired: [sample].
            thresholds: [sample]; from `DivergenceThresholds`.
            needs_weights: Whether to return the weights.

        Returns:
            The [sample] errors; and the weights before each, as [sample, tap], or [sample, 0] if not needed.
        """
        return self._advance(delay_line, len(desired) - 1, -1, desired, _NO_MEMBER_OUTPUTS, thresholds, needs_weights)

    def process_regressors(
        self, regressors: Array, desired: Array, thresholds: Floats, needs_weights: bool = False
    ) -> tuple[Array, Array]:
        """Adapt to a block of regressors.

        Args:
            regressors: [sample, tap].
            desired: [sample].
            thresholds: [sample]; from `DivergenceThresholds`.
            needs_weights: Whether to return the weights.

        Returns:
            As `process_delay_line` does.
        """
        stride = regressors.shape[1]
        return self._advance(regressors.ravel(), 0, stride, desired, _NO_MEMBER_OUTPUTS, thresholds, needs_weights)


class MemberErrors:
    """A block of one member set's errors, in the forms that its combiners read. The desired signal stands for s.

    Args:
        errors: [sample, member].
        desired: [sample].

    Attributes:
        outputs: [sample, member + 1]; the members' outputs, then the desired signal.
    """

    def __init__(self, errors: Array, desired: Array) -> None:
        self._errors = errors
        self._desired = desired
        self.outputs = np.c_[compute_regressor_entry(desired[:, None], errors), desired]

    @cached_property
    def _affine_inputs(self) -> tuple[Array, Array]:
        target = self._errors[:, get_target_index(self._errors.shape[1], True) - 1].copy()
        return compute_regressor_entry(target[:, None], self._errors[:, :-1]), target

    def get_inputs(self, is_affine: bool) -> tuple[Array, Array]:
        """Look up what a combiner adapts to.

        Args:
            is_affine: Its constraint.

        Returns:
            κ as [sample, weight], and the [sample] target.
        """
        if is_affine:
            return self._affine_inputs
        return self.outputs[:, :-1], self._desired


class CombinerStage(Stage):
    """A combiner. See `Stage`.

    Args:
        rule: The adaptation rule.
        parameters: The values of the rule's keys, with any padding.
        member_count: m.
        is_affine: Whether the members' weights add up to 1.
        options: Its initial weights and clip limits.
    """

    def __init__(
        self,
        rule: type[Rule],
        parameters: Sequence[float],
        member_count: int,
        is_affine: bool,
        options: CombinerOptions,
    ) -> None:
        super().__init__(rule, parameters, options.compute_initial_weights(member_count, is_affine), options)
        self.is_affine = is_affine

    def process_members(self, members: MemberErrors, thresholds: Floats) -> tuple[Array, Array]:
        """Adapt to a block of its members' errors.

        Args:
            members: The block.
            thresholds: [sample]; from `DivergenceThresholds`.

        Returns:
            The [sample] errors, and β before each as [sample, weight].
        """
        regressors, targets = members.get_inputs(self.is_affine)
        return self._advance(regressors.ravel(), 0, regressors.shape[1], targets, members.outputs, thresholds, True)
