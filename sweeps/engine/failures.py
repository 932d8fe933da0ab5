"""Tasks that failed on every attempt, described by the cells that they leave unfinished."""

import numpy as np

from mixture.types import Indices
from sweeps.common.errors import SweepsError
from sweeps.common.formats import format_count
from sweeps.engine.progress import ProgressReporter
from sweeps.execution.executor import MAX_ATTEMPTS
from sweeps.planning.plan import Plan

_MAX_LISTED_FAILURES = 10
_MAX_LISTED_LABELS = 4


class FailureLog:
    """The failed tasks of one plan. It is also the cube builder's listener, and forwards progress to the reporter.

    Attributes:
        node_mask: bool [node]; whether a task of the node has failed.
    """

    def __init__(self, plan: Plan, reporter: ProgressReporter) -> None:
        """Create an empty log.

        Args:
            plan: The plan whose nodes the tasks compute.
            reporter: The reporter whose status lists the failures.
        """
        self.node_mask = np.zeros(len(plan.node_hashes), bool)
        self._plan = plan
        self._reporter = reporter
        self._failure_count = 0

    def advance_progress(self, fraction: float) -> None:
        """Record a completed task.

        Args:
            fraction: The task's fraction of the current phase.
        """
        self._reporter.advance_progress(fraction)

    def record_failure(self, node_indices: Indices, reason: str) -> None:
        """Record a failed task. The first few are described in the status.

        Args:
            node_indices: The nodes that the task would have computed.
            reason: The error of its last attempt.
        """
        self.node_mask[node_indices] = True
        self._failure_count += 1
        if self._failure_count > _MAX_LISTED_FAILURES:
            return
        # A member set has no cells of its own, so those of its combiners are listed.
        graph = self._plan.graph
        has_failed_member_set = np.isin(graph.combiner_input_nodes, node_indices)
        affected_nodes = np.concatenate([node_indices, graph.combiner_nodes[has_failed_member_set]])
        descriptions = [self._describe_cells(group_name, affected_nodes) for group_name in self._plan.cells]
        self._reporter.status.failures.append(f"{reason}, in {'; '.join(filter(None, descriptions))}")

    def _describe_cells(self, group_name: str, node_indices: Indices) -> str:
        """Return a text such as "2 cells of mix (snr_db=0,10)", or "" if none of the group's cells has these nodes."""
        cells = self._plan.cells[group_name]
        cell_mask = np.isin(cells.values, node_indices)
        if not cell_mask.any():
            return ""
        description = f"{format_count(int(cell_mask.sum()), 'cell')} of {group_name}"
        if not cells.dims:
            return description
        axis_texts = []
        for axis, indices in zip(map(str, cells.dims), np.nonzero(cell_mask), strict=True):
            axis_labels = self._plan.grid.axes.get(axis, np.arange(cells.sizes[axis]))
            labels = axis_labels[np.unique(indices)].tolist()
            if len(labels) > _MAX_LISTED_LABELS:
                labels = [labels[0], "…", labels[-1]]
            axis_texts.append(f"{axis}={','.join(map(str, labels))}")
        return f"{description} ({' '.join(axis_texts)})"

    def raise_if_any(self) -> None:
        """Raise `SweepsError`, listing the failures, if any task has failed."""
        if self._failure_count:
            failure_lines = "".join(f"\n  {failure}" for failure in self._reporter.status.failures)
            raise SweepsError(
                f"{format_count(self._failure_count, 'task')} failed {MAX_ATTEMPTS} times. The other cells are in the "
                f"cube; run again to retry these.{failure_lines}"
            )
