"""Checks that precede any write, so that a rejected study leaves no output directory behind."""

from sweeps.engine import capacity
from sweeps.engine.rule_validation import validate_custom_rules
from sweeps.output.accumulators import AccumulatorStore
from sweeps.output.directory import OutputDirectory
from sweeps.planning.plan import Plan, build_plan
from sweeps.storage.paths import Location
from sweeps.study.document import Study
from sweeps.study.grid import Grid


def resolve_output_directory(study_name: str, out: Location | None) -> OutputDirectory:
    """Choose the output directory of a run, without creating it.

    Args:
        study_name: The name that the default directory takes.
        out: A path or an s3:// prefix, or None for `results/<study_name>`.

    Returns:
        A directory that is new, empty, or already an output directory.

    Raises:
        InputError: The path is a file, or holds files that this package did not write.
    """
    output_directory = OutputDirectory(f"results/{study_name}" if out is None else out)
    output_directory.check_usable()
    return output_directory


def build_validated_plan(grid: Grid, *, is_recorded: bool = False) -> Plan:
    """Plan a grid, and dry-run and compile its custom rules.

    Args:
        grid: The grid to plan.
        is_recorded: Whether the rules will run on a recording, not on simulated trials.

    Returns:
        The plan of `grid`.

    Raises:
        InputError: A custom rule is invalid.
    """
    plan = build_plan(grid)
    validate_custom_rules(plan.graph, is_recorded=is_recorded)
    return plan


def plan_run(study: Study, output_directory: OutputDirectory, thread_count: int) -> Plan:
    """Plan a study's whole grid, and check that this machine has the capacity to run it.

    Args:
        study: The study to run.
        output_directory: Its output directory, whose stored trials need no further space.
        thread_count: The number of tasks that will run concurrently on this machine.

    Returns:
        The plan of `study.grid`.

    Raises:
        InputError: A custom rule is invalid, or the run needs more memory or disk space than is free.
    """
    with study.prefix_errors():
        capacity.check_grid(study.grid, output_directory.root, thread_count)
        plan = build_validated_plan(study.grid)
        stored_trials = AccumulatorStore(output_directory.shards_directory, plan, "count").trial_counts
        capacity.check_plan(plan, stored_trials < plan.grid.trials, output_directory.root, thread_count)
    return plan
