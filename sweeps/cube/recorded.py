"""The layout and the results of a study that was applied to a recording."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from xarray import Dataset, Variable

from mixture.graph.graph import SimulationGraph
from mixture.graph.timeline import Timeline
from mixture.statistics.schema import Results
from mixture.types import Floats, Indices
from sweeps.cube.layout import NOISE_VARIANCE, GroupLayout
from sweeps.cube.tasks import ResultTask
from sweeps.schema.variables import RECORDED_FILTER_VARIABLES, RECORDED_MIXTURE_VARIABLES, VariableSpec
from sweeps.study.grid import Grid, Sizes
from sweeps.study.groups import FilterGroup, MixtureGroup

_SIMULATION_DIMENSIONS = ("theory", "term", "equation", "member_2")
_MIN_DEGRADATION_RATIO = 10**0.001
"""A ratio of error power to desired power above this, 0.01 dB, is reported."""


class RecordedLayout(GroupLayout):
    """The shape of one group in the cube of a recording, which has no theory and no signal model.

    Args:
        grid: The study's grid.
        group: One of its groups.
        rate: The sample rate in hertz, or None if it is unknown.
    """

    def __init__(self, grid: Grid, group: FilterGroup | MixtureGroup, rate: float | None) -> None:
        super().__init__(grid, group)
        self._rate = rate

    def _select_variables(self) -> dict[str, VariableSpec]:
        return RECORDED_MIXTURE_VARIABLES if self.members else RECORDED_FILTER_VARIABLES

    def estimate_block_bytes(self, sizes: Sizes) -> int:
        """Estimate the memory that computing a block needs.

        Args:
            sizes: The block's length along each axis.

        Returns:
            The size in bytes of its results, plus an equal size for the sums that it reads.
        """
        return 2 * self.count_cube_bytes(sizes)

    def build_coordinates(self, noise_variance: Variable) -> Dataset:
        """Build the coordinates of a simulated group without the signal model's, and add `seconds` if `rate` is known.

        Args:
            noise_variance: The plan's noise variance, which is not stored.

        Returns:
            A dataset of coordinates.
        """
        signal_names = self.grid.signal.get_coordinates().keys() - {"taps"}
        unused_names = [NOISE_VARIANCE, *signal_names, *_SIMULATION_DIMENSIONS]
        coordinates = super().build_coordinates(noise_variance).drop_vars(unused_names, errors="ignore")
        # The signal has one tap only as a placeholder, when every filter has its own `taps`.
        if "taps" not in coordinates.dims and coordinates["taps"].item() <= 1:
            coordinates = coordinates.drop_vars("taps")
        if self._rate is None:
            return coordinates
        attributes = {"long_name": "time of the window's first sample", "units": "s"}
        return coordinates.assign_coords(seconds=Variable("t", coordinates["t"].values / self._rate, attributes))


@dataclass(frozen=True)
class RecordingSums:
    """The sums of every node of a plan over one recording.

    Attributes:
        timeline: The windows.
        desired: [window]; the sum of the desired signal's squared modulus.
        power: [node, window]; the sum of the error's squared modulus.
        weight: [combiner, window, member]; the mean mixture weights.
        diverged_at: [node]; the sample at which the node diverged, or NaN.
    """

    timeline: Timeline
    desired: Floats
    power: Floats
    weight: Floats
    diverged_at: Floats

    def describe_degradation(self, cells: Mapping[str, Variable]) -> list[str]:
        """Report the groups in which the error of some cell has more power than the desired signal.

        Args:
            cells: By group name, the node of each cell, or −1.

        Returns:
            One notice for each such group.
        """
        notices = [
            self._describe_group_degradation(name, nodes.values[nodes.values >= 0]) for name, nodes in cells.items()
        ]
        return [notice for notice in notices if notice is not None]

    def _describe_group_degradation(self, group_name: str, nodes: Indices) -> str | None:
        """Return a notice for the whole recording, or else for its last tenth, or None if neither is degraded."""
        error_sums = self.power[nodes]
        windows_by_span = {"the recording": slice(None), "the last tenth": _get_final_windows(self.timeline)}
        for span, windows in windows_by_span.items():
            desired_energy = self.desired[windows].sum()
            error_energies = error_sums[:, windows].sum(axis=1)
            degraded_energies = error_energies[error_energies > _MIN_DEGRADATION_RATIO * desired_energy]
            if desired_energy > 0 and degraded_energies.size:
                cell_counts = f" in {degraded_energies.size:,} of {len(nodes):,} cells" if len(nodes) > 1 else ""
                excess_db = 10 * np.log10(degraded_energies.max() / desired_energy)
                return (
                    f"{group_name} makes the signal worse{cell_counts}: over {span}, its error has up to "
                    f"{excess_db:.2f} dB more power than the desired signal. "
                    "Check the input and its delay, or try a smaller `mu` or a larger `eps`."
                )
        return None

    def make_result_task(self, graph: SimulationGraph, nodes: Indices, combiner_nodes: Indices) -> ResultTask:
        """Bind a batch's sums to the computation of its results.

        With `combiner_nodes` bound, this is the `ResultTaskFactory` of a recording.

        Args:
            graph: The batch's subgraph.
            nodes: [node of `graph`]; its index in the plan.
            combiner_nodes: [combiner of the plan]; its node index.

        Returns:
            The task that computes the results of the combiners of `graph`, or of its filters if it has none.
        """
        combiners = nodes[graph.combiner_nodes]
        stages = combiners if len(combiners) else nodes[graph.filter_nodes]
        weights = self.weight[np.searchsorted(combiner_nodes, combiners), :, : graph.member_sets.shape[1]]
        return partial(
            _compute_results, self.timeline, self.desired, self.power[stages], weights, self.diverged_at[stages]
        )


def _get_final_windows(timeline: Timeline) -> slice:
    return slice(-timeline.final_window_count, None)


@np.errstate(divide="ignore", invalid="ignore")
def _compute_results(
    timeline: Timeline, desired_sums: Floats, error_sums: Floats, weights: Floats, diverged_at: Floats
) -> tuple[Results, Results]:
    """Compute a batch's variables from its rows of `RecordingSums`. A batch of filters has no rows of `weights`."""
    window_lengths = np.diff(timeline.window_edges)
    final_windows = _get_final_windows(timeline)
    mse = error_sums / window_lengths
    results: Results = {
        "mse": mse,
        "erle": 10 * np.log10(desired_sums / error_sums),
        "desired_power": np.broadcast_to(desired_sums / window_lengths, error_sums.shape),
        "mse_final": timeline.average_final_windows(mse),
        "erle_final": 10 * np.log10(desired_sums[final_windows].sum() / error_sums[:, final_windows].sum(axis=1)),
        "diverged_at": diverged_at,
        "p_diverged": np.isfinite(diverged_at).astype(float),
        "trials": np.ones(len(error_sums), np.int64),
    }
    if len(weights):
        results["weight"] = weights
    return {}, results
