"""`sweeps.Filter` and `sweeps.Mixture`: single filters and mixtures on a caller's arrays, whole or block by block."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from mixture.backends.recorded.stages import CombinerStage, FilterStage, MemberErrors
from mixture.graph.stages import to_member_weights
from mixture.types import Floats
from sweeps.common.errors import InputError
from sweeps.engine.streaming import Array, StreamProcessor
from sweeps.study.stages import resolve_filter_spec, resolve_mixture_spec


class Filter(StreamProcessor):
    """An adaptive filter that starts from zero weights. Pass it samples with `process`.

    Example:
        >>> x = numpy.random.default_rng(0).standard_normal(16000)
        >>> d = numpy.convolve(x, [0.8, -0.3])[: len(x)]
        >>> sweeps.Filter("nlms", taps=2, mu=0.5).process(x, d).weights.round(3)
        array([ 0.8, -0.3])
    """

    __slots__ = ("_previous_samples",)
    _stage: FilterStage

    def __init__(self, rule: str, taps: int, **parameters: float) -> None:
        """Create a filter.

        Args:
            rule: A built-in rule, such as "nlms", or a custom one as "FILE.py:ClassName".
            taps: The number of weights.
            **parameters: The rule's keys, such as `mu`, as in a study but with one value each.

        Raises:
            InputError: The rule or a key is unknown, or a value is invalid.
        """
        with _prefix_errors("Filter"):
            spec = resolve_filter_spec({"rule": rule, "taps": taps, **parameters})
        super().__init__(FilterStage(spec.rule, spec.parameters, np.zeros(spec.taps)), spec.rule, spec.parameters)
        self._previous_samples: Array = np.zeros(spec.taps - 1)  # Newest first.

    def _validate_for_input(self, input_samples: Array, is_complex: bool) -> None:
        taps = len(self.weights)
        if input_samples.ndim == 2 and input_samples.shape[1] < taps:
            raise InputError(f"input: its rows have {input_samples.shape[1]} entries, fewer than the {taps} taps.")
        super()._validate_for_input(input_samples, is_complex)

    def _process_block(
        self, input_block: Array, desired_block: Array, thresholds: Floats, history: bool
    ) -> tuple[Array, Array]:
        if input_block.ndim == 2:
            return self._stage.process_regressors(input_block, desired_block, thresholds, history)
        delay_line = np.concatenate([input_block[::-1], self._previous_samples])
        self._previous_samples = delay_line[: len(self._previous_samples)]
        return self._stage.process_delay_line(delay_line, desired_block, thresholds, history)


class Mixture(StreamProcessor):
    """An adaptive combination of filters. Pass it samples with `process`. Its `weights` are θ, one for each member.

    Example:
        >>> members = [sweeps.Filter("nlms", taps=32, mu=mu) for mu in (1.0, 0.1)]
        >>> mixture = sweeps.Mixture(members, "convex", mu=0.5)
        >>> error = mixture.process(x, d).error

    Attributes:
        filters: The mixture's own copies of its members.
    """

    __slots__ = ("filters",)
    _stage: CombinerStage

    def __init__(self, filters: Sequence[Filter], rule: str, **parameters: Any) -> None:
        """Create a mixture.

        Args:
            filters: Two or more members. They are copied with their current state, and the originals do not adapt.
            rule: A built-in rule, such as "convex", or a custom one as "FILE.py:ClassName".
            **parameters: The rule's keys and, optionally, `constraint`, `start` and `clip`, as in a study but with one
                value each.

        Raises:
            InputError: A member is not a `Filter`, the rule or a key is unknown, or a value is invalid.
        """
        if not all(isinstance(member, Filter) for member in filters):
            raise InputError("Mixture: `filters` must be a list of `Filter` objects.")
        if {"of", "m"} & parameters.keys():
            raise InputError("Mixture: `of` and `m` apply only in a study. Pass just the members in `filters`.")
        with _prefix_errors("Mixture"):
            spec = resolve_mixture_spec({"rule": rule, **parameters}, len(filters))
        stage = CombinerStage(spec.rule, spec.parameters, len(filters), spec.is_affine, spec.options)
        super().__init__(stage, spec.rule, spec.parameters, len(filters))
        self.filters = [copy.deepcopy(member) for member in filters]

    def _to_public_weights(self, adapted_weights: Array) -> Array:
        return to_member_weights(adapted_weights, self._stage.is_affine)

    def _validate_for_input(self, input_samples: Array, is_complex: bool) -> None:
        for member in self.filters:
            member._validate_for_input(input_samples, is_complex)
        super()._validate_for_input(input_samples, is_complex)

    def _process_block(
        self, input_block: Array, desired_block: Array, thresholds: Floats, history: bool
    ) -> tuple[Array, Array]:
        member_errors = []
        for member in self.filters:
            errors, _ = member._process_block(input_block, desired_block, thresholds, history=False)
            member_errors.append(errors)
        return self._stage.process_members(MemberErrors(np.stack(member_errors, axis=1), desired_block), thresholds)


@contextmanager
def _prefix_errors(class_name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{class_name}: {error}") from None
