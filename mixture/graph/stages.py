"""The settings of adaptive stages. A stage is a filter or a combiner: weights that a rule adapts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.rules import Rule
from mixture.types import Booleans, Floats, Indices


@dataclass(frozen=True)
class StageTable:
    """The rule and the parameters of each of many stages.

    Attributes:
        rules: The rules that `rule_index` refers to. Some may be unused.
        rule_index: [stage].
        parameters: [stage, key]; in the order of the rule's `keys`, padded with zeros.
    """

    rules: tuple[type[Rule], ...]
    rule_index: Indices
    parameters: Floats

    def __len__(self) -> int:
        return len(self.rule_index)

    def __getitem__(self, selection: Any) -> "StageTable":
        return StageTable(self.rules, self.rule_index[selection], self.parameters[selection])

    def get_rule(self, stage: int) -> type[Rule]:
        """Look up one stage's rule.

        Args:
            stage: Its index in this table.

        Returns:
            The rule.
        """
        rule: type[Rule] = self.rules[self.rule_index[stage]]
        return rule

    def group_by_rule(self) -> list[tuple[type[Rule], Booleans]]:
        """Return each rule in use, with the [stage] mask of the stages that use it."""
        return [(self.rules[index], self.rule_index == index) for index in np.flatnonzero(np.bincount(self.rule_index))]

    def compute_state_sizes(self, weight_counts: Indices) -> Indices:
        """Compute the size of each stage's rule state.

        Args:
            weight_counts: [stage].

        Returns:
            [stage].
        """
        state_sizes = np.zeros(len(self), np.intp)
        for rule, mask in self.group_by_rule():
            depends_on_parameters = rule.state_rows.__code__.co_argcount > 1
            if depends_on_parameters:
                pairs = zip(weight_counts[mask].tolist(), self.parameters[mask].tolist(), strict=True)
                state_sizes[mask] = [rule.compute_state_size(count, parameters) for count, parameters in pairs]
            else:
                counts = np.flatnonzero(np.bincount(weight_counts[mask]))
                sizes = np.array([rule.state_rows(count) for count in counts.tolist()])
                state_sizes[mask] = sizes[np.searchsorted(counts, weight_counts[mask])]
        return state_sizes


@dataclass(frozen=True)
class CombinerOptions:
    """A mixture's keys other than its rule's. A new field needs a default, and is then hashed by its name.

    Attributes:
        start: Every member's initial weight; or the first member's, with the rest equal; or `None` for equal weights.
        clip: The lower and the upper limit of every weight.
    """

    start: tuple[float, ...] | float | None = None
    clip: tuple[float, float] | None = None

    @property
    def clip_limits(self) -> tuple[float, float]:
        """`clip`, or (−inf, inf) without it."""
        return self.clip or (-np.inf, np.inf)

    def compute_initial_weights(self, member_count: int, is_affine: bool) -> Floats:
        """Compute β(0).

        Args:
            member_count: m.
            is_affine: Whether the members' weights add up to 1, so that β omits the last.

        Returns:
            [m − is_affine].
        """
        if self.start is None:
            weights = np.full(member_count, 1 / member_count)
        elif isinstance(self.start, tuple):
            weights = np.array(self.start)
        else:
            weights = np.full(member_count, (1 - self.start) / (member_count - 1))
            weights[0] = self.start
        return weights[: member_count - is_affine]


def to_member_weights(beta: NDArray[Any], is_affine: bool) -> NDArray[Any]:
    """Convert a combiner's adapted weights β to its members' weights θ.

    Args:
        beta: […, weight].
        is_affine: Whether the members' weights add up to 1, so that β omits the last.

    Returns:
        […, member].
    """
    if is_affine:
        return np.concatenate([beta, 1 - beta.sum(axis=-1, keepdims=True)], axis=-1)
    return beta
