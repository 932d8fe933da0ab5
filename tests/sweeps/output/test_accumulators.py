"""A run reuses every stored record that is valid for its study, and no other."""

import numpy as np
import pytest

import sweeps
from mixture.rules import RULES
from sweeps.output.accumulators import AccumulatorStore
from sweeps.output.shards import list_shards
from sweeps.planning.plan import build_plan
from sweeps.storage.paths import open_storage
from tests.support.cubes import assert_same_cube
from tests.support.studies import make_small_study


def test_rerun_with_changed_study_simulates_only_missing_trials(tmp_path, run_study, count_simulated_trials):
    renamed_mixtures = {"other": {"rule": "lms", "mu": 0.02}}
    # Two filters, their member set and a combiner are four nodes.
    cases = [
        (make_small_study(), 400),
        (make_small_study(), 0),
        (make_small_study("trials=250"), 4 * 150),
        (make_small_study(), 0),
        (make_small_study(mixtures=renamed_mixtures), 0),
        (make_small_study("trials=250", "mixtures.mix.mu=[0.01,0.02]"), 250),
        (make_small_study("trials=300", "filters.fast.mu=[0.28,0.1]"), 3 * 300 + 4 * 50),
        (make_small_study("trials=120"), 4 * 20),
        (make_small_study("trials=40"), 160),
    ]
    for override in ("seed=1", "window=5", "steps=210", "signal.snr_db=9", "signal.field=complex"):
        cases.append((make_small_study(override), 400))
    for study, expected_trial_count in cases:
        cube = sweeps.run(study, tmp_path / "out")
        assert count_simulated_trials() == expected_trial_count
        assert_same_cube(cube, run_study(study), rtol=1e-7)
        count_simulated_trials()
    assert len(list((tmp_path / "out/cubes").iterdir())) == 2


def test_records_of_another_numerics_version_are_not_reused(tmp_path, monkeypatch, count_simulated_trials):
    sweeps.run(make_small_study(), tmp_path)
    monkeypatch.setattr("mixture.graph.hashes.NUMERICS_VERSION", -1)
    sweeps.run(make_small_study("trials=101"), tmp_path)
    assert count_simulated_trials() == 400 + 404


def test_rule_revision_changes_only_the_hashes_of_its_nodes(monkeypatch):
    mixture = {"rule": ["lms", "rls"], "mu": 0.01, "forgetting": 0.9, "constraint": ["affine", "unconstrained"]}
    study = make_small_study(mixtures={"mix": mixture})
    original_plan = build_plan(study.grid)
    monkeypatch.setattr(RULES["rls"], "revision", 2)
    is_node_changed = original_plan.node_hashes != build_plan(study.grid).node_hashes
    cells = original_plan.cells["mix"]
    is_cell_changed = cells.copy(data=is_node_changed[cells.values])
    assert is_cell_changed.transpose("mix_rule", "mix_constraint").values.tolist() == [[False, False], [False, True]]


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda contents: contents[: len(contents) // 2], id="truncated"),
        pytest.param(lambda contents: b"", id="empty"),
        pytest.param(lambda contents: contents[:-9] + b"\1" * 9, id="altered_record"),
        pytest.param(lambda contents: contents[:128] + b"\7" * (len(contents) - 128), id="altered_node_table"),
    ],
)
def test_damaged_shard_is_simulated_again(tmp_path, run_study, damage):
    sweeps.run(make_small_study(), tmp_path / "out")
    (shard_file,) = (tmp_path / "out/sums").iterdir()
    shard_file.write_bytes(damage(shard_file.read_bytes()))
    study = make_small_study("trials=150")
    assert_same_cube(sweeps.run(study, tmp_path / "out"), run_study(study))


def test_checkpoints_are_replaced_by_later_ones_and_then_finalized(tmp_path):
    directory = open_storage(tmp_path)
    plan = build_plan(make_small_study().grid)
    nodes = np.arange(len(plan.node_hashes))
    records = np.arange(plan.record_lengths.sum(), dtype=float)
    store = AccumulatorStore(directory, plan)
    store.write_records(nodes, 32, records, checkpoint=True)
    store.write_records(nodes, 64, 2 * records, checkpoint=True)
    assert [(shard.trial_count, shard.is_checkpoint) for shard in list_shards(directory)] == [(64, True)]

    watching_store = AccumulatorStore(directory, plan, "watch")
    store.finalize_checkpoints()
    assert [(shard.trial_count, shard.is_checkpoint) for shard in list_shards(directory)] == [(64, False)]
    for reader in (watching_store, AccumulatorStore(directory, plan)):
        assert (reader.trial_counts == 64).all()
        np.testing.assert_array_equal(reader.read_concatenated_records(nodes), 2 * records)
