"""The number of trials that each node must reach next. With `precision_db`, it depends on the node's results so far."""

import numpy as np
from numpy.typing import NDArray

from mixture.statistics.estimators import has_enough_outliers, is_interval_reliable, is_interval_within
from mixture.types import Indices
from sweeps.output.accumulators import AccumulatorStore
from sweeps.planning.plan import Plan

FIRST_TEST_TRIALS = 256
"""Precision is tested at this number of trials, and at each doubling of it."""

_MAX_TEST_COUNT = 40


def compute_target_trials(plan: Plan, accumulators: AccumulatorStore) -> Indices:
    """Choose the next number of trials for every node.

    Args:
        plan: The nodes, with the study's `trials` and `precision_db`.
        accumulators: Their stored records.

    Returns:
        The targets [node]. Without `precision_db`, each is `trials`. With it, a stage that is precise enough keeps its
        stored trials, any other goes on to the next test, and a member set follows its longest-running combiner.
    """
    grid = plan.grid
    graph = plan.graph
    stored_trials = accumulators.trial_counts
    if grid.precision_db is None:
        return np.full(len(stored_trials), grid.trials)

    test_trials = np.minimum(FIRST_TEST_TRIALS << np.arange(_MAX_TEST_COUNT), grid.trials)
    next_test_indices = np.searchsorted(test_trials, stored_trials, side="right").clip(max=len(test_trials) - 1)
    target_trials: Indices = test_trials[next_test_indices]

    # Testing at a checkpoint's arbitrary trial count would make the result depend on when the run was interrupted.
    is_at_test = np.isin(stored_trials, test_trials) | ~accumulators.get_checkpoint_mask()
    test_mask = (stored_trials > 0) & (stored_trials < grid.trials) & is_at_test & graph.is_stage
    nodes = np.flatnonzero(test_mask)
    headers = accumulators.read_headers(nodes)
    is_precise = is_interval_within(headers, grid.precision_db)
    nodes = nodes[is_precise & has_enough_outliers(graph, nodes, headers, grid.timeline)]
    for layout, batch in accumulators.split_into_batches(nodes):
        precise_nodes = batch[is_interval_reliable(accumulators.read_records(batch), layout)]
        target_trials[precise_nodes] = stored_trials[precise_nodes]

    target_trials[graph.member_set_nodes] = 0
    np.maximum.at(target_trials, graph.combiner_input_nodes, target_trials[graph.combiner_nodes])
    return target_trials


def compute_finished_mask(plan: Plan, accumulators: AccumulatorStore) -> NDArray[np.bool_]:
    """Find the nodes that need no more trials.

    Args:
        plan: The nodes, with the study's `trials` and `precision_db`.
        accumulators: Their stored records.

    Returns:
        bool [node]. A combiner is finished only once its member set has at least as many trials.
    """
    graph = plan.graph
    finished_mask: NDArray[np.bool_] = accumulators.trial_counts >= compute_target_trials(plan, accumulators)
    trial_counts = accumulators.trial_counts
    finished_mask[graph.combiner_nodes] &= (
        trial_counts[graph.combiner_input_nodes] >= trial_counts[graph.combiner_nodes]
    )
    return finished_mask
