"""The argument and the result of `StudyRunner.evaluate`: cells at arbitrary axis values, and their accumulators."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

from xarray import Variable

from mixture.statistics.layout import SURVIVORS
from mixture.types import Floats, Indices
from sweeps.output.accumulators import AccumulatorStore
from sweeps.planning.plan import Plan
from sweeps.study.document import Study
from sweeps.study.grid import Grid, build_grid


@dataclass(frozen=True)
class Points:
    """Cells of one filter or mixture, at axis values that need not be among the study's own.

    Attributes:
        group_name: The name of the filter or mixture.
        axis_values: By axis name, the values that replace the axis's labels. Their dimensions must be axes of the
            study. Values that also span another axis give each of its labels different points, and the values of
            several axes along one dimension give a list of points, not their product.
        mask: bool, over all of the group's dimensions in any order: the cells to evaluate. None selects every cell.
    """

    group_name: str
    axis_values: Mapping[str, Variable]
    mask: Variable | None = None

    def build_grid(self, study: Study, trials: int) -> Grid:
        """Reduce a study to this group and its members, at these axis values.

        Args:
            study: The study that supplies all other keys.
            trials: The number of trials of the grid.

        Returns:
            A grid that requests no variable over time, so that its records are as short as possible.

        Raises:
            InputError: A value is invalid for a key that depends on its axis.
        """
        grid = build_grid(study.to_dict(), study.assets, dict(self.axis_values))
        mixtures = {}
        filter_names = [self.group_name]
        if self.group_name in grid.mixtures:
            mixture = grid.mixtures[self.group_name]
            mixtures[self.group_name] = mixture
            filter_names = [member.group.name for member in mixture.members]
        filters = {name: grid.filters[name] for name in filter_names}
        return dataclasses.replace(
            grid, trials=trials, filters=filters, mixtures=mixtures, requested_variables=frozenset()
        )

    def select_nodes(self, plan: Plan) -> Indices:
        """Find the node of each selected cell.

        Args:
            plan: The plan of the grid from `build_grid`.

        Returns:
            Node indices [point], in the row-major order of `mask` or, without one, of the group's cells.
        """
        cells = plan.cells[self.group_name]
        if self.mask is None:
            return cells.values.ravel()
        nodes: Indices = cells.transpose(*self.mask.dims).values[self.mask.values]
        return nodes


@dataclass(frozen=True)
class Evaluation:
    """The accumulators of evaluated points.

    Attributes:
        plan: The plan that `nodes` index.
        accumulators: The stored records of that plan.
        nodes: The node of each point [point], in the order of `Points.select_nodes`.
    """

    plan: Plan
    accumulators: AccumulatorStore
    nodes: Indices

    def count_diverged_trials(self) -> Floats:
        """Return the number of trials that diverged at each point [point]."""
        survivor_counts = self.accumulators.read_headers(self.nodes)[:, SURVIVORS]
        diverged_counts: Floats = self.plan.grid.trials - survivor_counts
        return diverged_counts
