"""The SLURM code against mock programs, for machines on which `test_slurm.py` is skipped."""

import asyncio
import os
import subprocess
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from dask import config

from sweeps.common.errors import InputError, SweepsError
from sweeps.execution import slurm
from sweeps.execution.slurm_cluster import JobReplacer


@pytest.fixture
def install_program(tmp_path, monkeypatch):
    """A function that installs a shell script as a program, which records its arguments in `<name>.arguments`."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def install(name, script=""):
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$@" > "$0.arguments"\n{script}\n')
        (tmp_path / name).chmod(0o755)

    return install


def test_driver_job_is_a_valid_script_with_its_log_path(tmp_path, install_program):
    pytest.importorskip("dask_jobqueue")
    install_program("sbatch", 'cat > "$0.script"; echo "17;cluster"')
    with config.set({"jobqueue.slurm.cores": None}), pytest.raises(InputError, match="Set `cores` and `memory`"):
        slurm.check_usable()
    with config.set({"jobqueue.slurm.cores": 2, "jobqueue.slurm.memory": "4GB", "jobqueue.slurm.log-directory": None}):
        assert slurm.submit_driver(["sweeps", "drive", "my run"], "5%.log") == "17"
    assert (tmp_path / "sbatch.arguments").read_text() == "--parsable --output=5%%.log --error=5%%.log\n"
    assert "while sweeps drive 'my run' &" in (tmp_path / "sbatch.script").read_text()
    subprocess.run(["bash", "-n", tmp_path / "sbatch.script"], check=True)


def test_rejected_job_is_reported_with_the_reason(install_program):
    install_program("sbatch", "echo invalid partition >&2; exit 1")
    with pytest.raises(SweepsError, match="SLURM rejected the job: invalid partition"):
        slurm.run_sbatch("")


@pytest.mark.parametrize(
    ("squeue_script", "expected"),
    [("echo 17", False), ("", True), ("echo Invalid job id >&2; exit 1", True), ("echo timeout >&2; exit 1", False)],
)
def test_job_has_ended_only_if_slurm_confirms_it(install_program, squeue_script, expected):
    install_program("squeue", squeue_script)
    assert slurm.has_ended("17") is expected


def test_cancel_applies_only_to_a_pending_driver(tmp_path, install_program):
    install_program("scancel")
    slurm.cancel_pending_job("17")
    assert (tmp_path / "scancel.arguments").read_text() == "--state=PENDING --name=sweeps-driver -- 17\n"


def test_ended_job_is_replaced_until_three_starts_have_failed(install_program, caplog):
    cluster = Mock(observed=set(), plan={"worker"})
    replacer = JobReplacer(cluster, 1)

    def poll_queue(squeue_script):
        """Return whether job 17 was removed from the cluster, and whether the cluster was scaled."""
        install_program("squeue", squeue_script)
        cluster.workers = {"worker": SimpleNamespace(job_id="17")}
        cluster.worker_spec = {"worker": {}}
        cluster.scale.reset_mock()
        asyncio.run(replacer.replace_ended_jobs())
        return not cluster.workers, cluster.scale.called

    assert poll_queue("echo 17") == (False, True)
    assert poll_queue("exit 1") == (False, True)
    assert poll_queue("echo 18") == (True, True)
    assert poll_queue("") == (True, True)
    assert poll_queue("") == (True, False)
    assert "See the log of job 17" in caplog.text
