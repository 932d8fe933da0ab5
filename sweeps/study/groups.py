"""The validated `[filters.NAME]` and `[mixtures.NAME]` tables. Each becomes one group of the cube."""

from dataclasses import dataclass

import numpy as np
from xarray import Variable

from mixture.graph.stages import CombinerOptions
from mixture.rules import Rule
from mixture.types import Indices
from sweeps.schema.cube_info import get_coordinate_name
from sweeps.study.axes import broadcast_parameter, map_labels
from sweeps.study.combiner_options import parse_options

Rules = dict[str, type[Rule]]
"""The rules that a study may name, by label."""


@dataclass(frozen=True)
class Group:
    """A filter or a mixture in every cell of a study.

    Attributes:
        name: The name of its table.
        parameters: The value of each key, defaults included, over the axes that the key depends on.
    """

    name: str
    parameters: dict[str, Variable]

    def get_coordinates(self) -> dict[str, Variable]:
        """Return the parameters by their names in the cube, such as "fast_mu"."""
        return {get_coordinate_name(self.name, key): value for key, value in self.parameters.items()}


@dataclass(frozen=True)
class FilterGroup(Group):
    """A filter, or with `count` a family of filters.

    Attributes:
        member_mask: For a family, whether each member exists; bool over `MEMBER` and the axes of `count`.
            None for a single filter.
    """

    member_mask: Variable | None


@dataclass(frozen=True)
class Member:
    """A filter that is a member of a mixture in at least one cell.

    Attributes:
        label: Its label along the cube's `member` dimension, such as "fast" or "bank[2]".
        group: The filter or its family.
        index: Its index within the family, or None for a single filter.
        position: Its index among the mixture's members in each cell, or −1 where it is not a member.
    """

    label: str
    group: FilterGroup
    index: int | None
    position: Variable


@dataclass(frozen=True)
class MixtureGroup(Group):
    """A mixture.

    Attributes:
        members: Its members, in order.
    """

    members: list[Member]

    def build_combiner_options(self, sizes: dict[str, int]) -> tuple[list[CombinerOptions], Indices]:
        """Find the distinct combinations of `start` and `clip` in a grid.

        Args:
            sizes: The length of each axis of the grid, in order. They include the axes of `start` and `clip`.

        Returns:
            The distinct options, and the index of each cell's options, [cell] in C order.
        """
        starts, start_indices = self._index_option("start", sizes)
        clips, clip_indices = self._index_option("clip", sizes)
        codes = np.broadcast_to(start_indices * len(clips) + clip_indices, tuple(sizes.values()))
        distinct_codes, option_indices = np.unique(codes, return_inverse=True)
        options = [parse_options(starts[code // len(clips)], clips[code % len(clips)]) for code in distinct_codes]
        return options, option_indices.ravel()

    def _index_option(self, key: str, sizes: dict[str, int]) -> tuple[list[str | float | None], Indices]:
        """Return the distinct values of `key`, and an array of indices into them that broadcasts to `sizes`."""
        if key not in self.parameters:
            return [None], np.zeros((), np.intp)
        parameter = self.parameters[key]
        distinct_values, indices = np.unique(parameter.values, return_inverse=True)
        index_parameter = parameter.copy(data=np.reshape(indices, parameter.shape))
        return distinct_values.tolist(), broadcast_parameter(index_parameter, sizes)

    def is_affine(self, rules: Rules) -> Variable:
        """Test in which cells the weights sum to 1.

        Args:
            rules: The study's rules.

        Returns:
            Bool over the axes of `constraint` and `rule`. A convex rule is affine under any constraint.
        """
        return (self.parameters["constraint"] == "affine") | self.is_convex(rules)

    def is_convex(self, rules: Rules) -> Variable:
        """Test in which cells the rule keeps the weights convex.

        Args:
            rules: The study's rules.

        Returns:
            Bool over the axes of `rule`.
        """
        return map_labels(self.parameters["rule"], {label: rule.is_convex for label, rule in rules.items()})
