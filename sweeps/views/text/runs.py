"""A run's cost estimate and status, as text."""

from rich.filesize import decimal

from sweeps.common.formats import escape_controls, format_count, format_duration, format_percentage, format_table
from sweeps.output.status import Status
from sweeps.planning.estimate import CostEstimate


def format_cost_estimate(estimate: CostEstimate) -> str:
    """Format what `sweeps plan` prints.

    Args:
        estimate: A result of `sweeps.plan`.

    Returns:
        A heading, a table of sizes and costs, and the reason if this machine cannot run the study.
    """
    trials = format_count(estimate.trials, "trial") if estimate.trials else "theory only"
    if estimate.trials and estimate.is_adaptive:
        trials = f"up to {trials}"
    node_counts = {
        "signal": estimate.signals,
        "filter": estimate.filters,
        "member set": estimate.teams,
        "combiner": estimate.mixers,
    }
    stored = "nothing yet"
    if estimate.stored_share:
        stored = f"{format_percentage(estimate.stored_share)} of the simulation"
    cube_size = decimal(estimate.cube_bytes)
    rows = [
        ["cells", ", ".join(f"{count:,} in {path}" for path, count in estimate.cells.items())],
        ["distinct", ", ".join(format_count(count, noun) for noun, count in node_counts.items() if count)],
        ["stored", stored],
        ["time", _format_estimated_time(estimate)],
        ["memory", f"about {decimal(estimate.memory_bytes)} on this machine"],
        ["disk", f"{decimal(estimate.sums_bytes)} of accumulators, and a cube of {cube_size} before compression"],
    ]
    lines = [f"{escape_controls(estimate.name)}: {trials}", *format_table(rows, "  ")]
    if estimate.refusal:
        lines += ["", f"This machine would refuse it: {estimate.refusal}"]
    return "\n".join(lines)


def format_status(status: Status) -> str:
    """Format what `sweeps status` prints.

    Args:
        status: A result of `sweeps.status`.

    Returns:
        The run's state, a table of its progress, and advice if it stopped before it finished.
    """
    rows = [["progress", f"{format_percentage(status.completed_fraction)} of the simulation"]]
    if status.is_active and status.phase:
        rows.append(["phase", status.phase])
    if status.state == "running":
        rows += _list_running_rows(status)
    driver = _format_driver(status)
    if driver:
        rows.append(["driver", driver])
    rows.append(["heartbeat", f"{format_duration(status.heartbeat_age_seconds)} ago"])
    if status.state == "running":
        rows += [["notice", notice] for notice in status.notices]
    rows += [["failure", failure] for failure in status.failures or ["none"]]

    lines = [escape_controls(f"{status.name}: {status.state}"), *format_table(rows, "  ")]
    if status.state == "interrupted" and status.cluster:
        lines.append("Its driver restarts automatically if the cluster is still available. If not, submit it again.")
    elif not status.is_active and status.state != "finished":
        lines.append("The completed trials are stored: run or submit the study again to continue.")
    return "\n".join(lines)


def _format_estimated_time(estimate: CostEstimate) -> str:
    """Return the time on all cores, then the time of each phase on one."""
    total = f"about {format_duration(estimate.seconds)} on {format_count(estimate.workers, 'core')}"
    if estimate.is_adaptive:
        total = f"at most {total}"
    analysis = "not timed" if estimate.refusal else format_duration(estimate.analysis_core_seconds)
    return f"{total}; on one, simulation {format_duration(estimate.simulation_core_seconds)}, analysis {analysis}"


def _list_running_rows(status: Status) -> list[list[str]]:
    """Return the rows that apply only while the run is running."""
    rows = []
    if status.trials_per_second:
        rows.append(["rate", f"{status.trials_per_second:,.0f} cell-trials a second"])
    if status.remaining_seconds is not None:
        rows.append(["time left", f"about {format_duration(status.remaining_seconds)} in this phase"])
    workers = format_count(status.thread_count, "core")
    if status.wait_reason:
        workers += f"; waiting: {status.wait_reason}"
    rows.append(["workers", workers])
    return rows


def _format_driver(status: Status) -> str:
    """Return where the driver runs, and how often it has restarted."""
    text = status.cluster or status.host
    if status.cluster and status.job_id:
        text += f" job {status.job_id}"
    if status.restart_count:
        text += f", restarted {format_count(status.restart_count, 'time')}"
    return text
