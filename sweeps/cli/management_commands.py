"""The commands that estimate, submit, monitor and maintain runs."""

import dataclasses
import json
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

import sweeps
from sweeps.cli.options import (
    DeviceOption,
    OutOption,
    SetOption,
    StudyArgument,
    TlsOption,
    TrustRulesOption,
    WorkersOption,
)

OutArgument = Annotated[str, typer.Argument(metavar="OUT", help="A run's output directory, or s3:// prefix.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print every field as JSON.")]


def plan(
    study: StudyArgument,
    out: OutOption = None,
    overrides: SetOption = None,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
    trust_rules: TrustRulesOption = False,
) -> None:
    """Show the cells, time, memory and disk of a study, without running it."""
    from sweeps.views.text.runs import format_cost_estimate

    loaded_study = sweeps.Study.load(study, overrides or [], trust_rules=trust_rules)
    estimate = sweeps.plan(loaded_study, out, workers=workers)
    print(json.dumps(dataclasses.asdict(estimate), indent=1) if as_json else format_cost_estimate(estimate))


def submit(
    study: StudyArgument,
    cluster: Annotated[str, typer.Option(metavar="ADDRESS", help="slurm, a Dask scheduler's address, or its file.")],
    out: OutOption = None,
    overrides: SetOption = None,
    workers: WorkersOption = None,
    tls: TlsOption = None,
    device: DeviceOption = "cpu",
    trust_rules: TrustRulesOption = False,
) -> None:
    """Start a study on a cluster, and return at once."""
    from sweeps.engine.preflight import resolve_output_directory

    loaded_study = sweeps.Study.load(study, overrides or [], trust_rules=trust_rules)
    run_status = sweeps.submit(loaded_study, out, cluster, workers=workers, tls=tls, device=device)
    job_text = f" as job {run_status.job_id}" if run_status.job_id else ""
    print(f"Submitted {run_status.name} to {run_status.cluster}{job_text}. To follow it:")
    print(f"sweeps status {shlex.quote(str(resolve_output_directory(loaded_study.name, out)))}")


def drive(
    out: OutArgument,
    run_id: str,
    workers: WorkersOption = None,
    rule_digests: Annotated[
        list[str] | None, typer.Option("--rule-digest", help="An embedded rule that may run. Repeatable.")
    ] = None,
) -> None:
    """Drive a submitted study. Its SLURM job runs this command."""
    from sweeps.api.detached_driver import drive_slurm_job

    drive_slurm_job(out, run_id, rule_digests or [], workers)


def status(out: OutArgument, as_json: JsonOption = False) -> None:
    """Show a run's progress, rate, remaining time and failures."""
    from sweeps.views.text.runs import format_status

    run_status = sweeps.status(out)
    print(json.dumps(run_status.to_dict(), indent=1) if as_json else format_status(run_status))


def cancel(out: OutArgument) -> None:
    """Stop a run, and keep its completed trials."""
    from sweeps.views.text.runs import format_status

    run_status = sweeps.cancel(out)
    print(format_status(run_status))
    if run_status.is_active:
        print("Cancellation is requested. The run will stop when its current tasks end.")


def prune(
    out: OutArgument,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show how much would be deleted.")] = False,
    is_confirmed: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
) -> None:
    """Delete the accumulators and old cubes that the current study does not use."""
    from rich.filesize import decimal

    from sweeps.output.directory import OutputDirectory
    from sweeps.output.studies import load_stored_study

    if dry_run or (not is_confirmed and sys.stdin.isatty()):
        unused_bytes = max(0, sweeps.prune(out, dry_run=True))
        study = load_stored_study(OutputDirectory(out))
        print(f"Only what the last run uses is kept: {study.name}, with {study.grid.trials:,} trials.")
        print(f"About {decimal(unused_bytes)} would be deleted.")
        if dry_run or not typer.confirm("Delete it?"):
            return
    print(f"Freed {decimal(max(0, sweeps.prune(out)))}.")


def certificates(directory: Annotated[Path, typer.Argument(metavar="DIRECTORY")]) -> None:
    """Create the TLS certificates of a cluster's scheduler, workers and clients."""
    from sweeps.execution.certificates import write_certificates

    write_certificates(directory.expanduser())
    print(f"Wrote ca.pem, scheduler.pem, worker.pem and client.pem in {directory}. The last three are secret.")
