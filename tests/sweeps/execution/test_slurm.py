"""Studies on a real SLURM: one compute node and a login node, which share a home directory."""

import os
import shutil
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace

import pytest

import sweeps
from sweeps.output.directory import OutputDirectory
from sweeps.output.status import read_status
from tests.support import processes
from tests.support.cubes import assert_same_cube
from tests.support.namespaces import NO_ROUTE_WARNING, create_network, require_programs
from tests.support.paths import REPOSITORY_ROOT
from tests.support.studies import make_small_study

pytestmark = pytest.mark.thorough
STUDY = make_small_study("trials=3000", "filters.fast.mu=[0.1,0.27]")
NOBODY = (65534, 65534)
SLURM_PORTS = {"6817", "6818"}
TWO_PROCESSES = ["DASK_JOBQUEUE__SLURM__CORES=2", "DASK_JOBQUEUE__SLURM__PROCESSES=2"]
DAEMON_SCRIPT = """
munged --force --key-file=/srv/munge.key --socket=/srv/munge --pid-file=/tmp/munge.pid --seed-file=/tmp/seed \
    --log-file=/tmp/munge.log
mkdir /tmp/spool
slurmctld -D & slurmd -D
"""
CONFIGURATION = """
ClusterName=test
SlurmctldHost=node
AuthInfo=socket=/srv/munge,cred_expire=5
StateSaveLocation=/tmp/state
SlurmdSpoolDir=/tmp/spool
SlurmctldPidFile=/tmp/slurmctld.pid
SlurmdPidFile=/tmp/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=node CPUs=4 RealMemory=64000
PartitionName=all Nodes=node Default=YES
"""

# Most conditions here start a process, so they are polled slowly.
wait_until = partial(processes.wait_until, timeout=60, poll_seconds=0.2)


@pytest.fixture(scope="module")
def slurm_cluster(tmp_path_factory):
    """The two hosts, their home directory, the daemons, and functions that run commands as the user or as root."""
    require_programs("munged", "slurmctld", "slurmd", "sbatch")
    directory = tmp_path_factory.mktemp("slurm")
    with create_network(directory, "node", "login") as (node, login):
        shared = directory / "shared"
        home = directory / "home"
        shared.mkdir()
        (shared / "munge.key").write_bytes(os.urandom(128))
        (shared / "slurm.conf").write_text(CONFIGURATION)
        # This plugin is never used, so no cgroup has to be mounted.
        (shared / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1")
        (home / ".config/dask").mkdir(parents=True)
        shutil.copy(REPOSITORY_ROOT / "deploy/jobqueue.yaml", home / ".config/dask")
        (home / "mine.toml").write_text(STUDY.to_toml())
        os.chown(home, *NOBODY)
        environment = {"SLURM_CONF": "/srv/slurm.conf", "HOME": "/home", "NUMBA_CACHE_DIR": "/home/numba"}
        environment |= {"DASK_JOBQUEUE__SLURM__CORES": 1, "DASK_JOBQUEUE__SLURM__MEMORY": "4GiB"}
        options = {"environment": environment, "mounts": {"/srv": shared, "/home": home}}
        with node.start_process("sh", "-c", DAEMON_SCRIPT, **options) as daemons:
            run_as_user = partial(login.run_command, "env", "--chdir=/home", user=NOBODY, **options)
            wait_until(lambda: "idle" in run_as_user("sinfo").stdout, timeout=30, get_diagnostics=node.read_log)
            yield SimpleNamespace(
                node=node,
                login=login,
                home=home,
                daemons=daemons,
                run_as_user=run_as_user,
                start_as_user=partial(login.start_process, "env", "--chdir=/home", user=NOBODY, **options),
                run_as_root=partial(node.run_command, **options),
            )


@pytest.fixture(autouse=True)
def assert_no_job_remains(slurm_cluster):
    """Fail a test whose jobs outlive its study, and cancel them."""
    yield
    try:
        wait_until(lambda: not list_jobs(slurm_cluster), timeout=20, get_diagnostics=lambda: list_jobs(slurm_cluster))
    finally:
        slurm_cluster.run_as_user("scancel", "--me")


def list_jobs(slurm_cluster, *options):
    return slurm_cluster.run_as_user("squeue", "--noheader", *options).stdout.splitlines()


@contextmanager
def hold_queue(slurm_cluster):
    """Keep new jobs pending until the context exits."""
    slurm_cluster.run_as_root("scontrol", "update", "PartitionName=all", "State=DOWN").check_returncode()
    try:
        yield
    finally:
        slurm_cluster.run_as_root("scontrol", "update", "PartitionName=all", "State=UP").check_returncode()


def submit_study(slurm_cluster, output_directory, *options):
    result = slurm_cluster.run_as_user(
        "sweeps", "submit", "mine.toml", "--cluster", "slurm", "-o", output_directory, *options
    )
    assert result.returncode == 0, result.stderr


def wait_for_status(slurm_cluster, output_directory, condition):
    """Return the first status that satisfies `condition`. No status before it may have a failure."""

    def read_matching_status():
        status = read_status(OutputDirectory(slurm_cluster.home / output_directory))
        assert not (status and status.failures)
        return status if status and condition(status) else None

    def get_diagnostics():
        result = slurm_cluster.run_as_user("sweeps", "status", output_directory)
        return result.stdout + slurm_cluster.node.read_log()[-2000:]

    return wait_until(read_matching_status, timeout=90, get_diagnostics=get_diagnostics)


def test_run_waits_in_the_queue_and_equals_threads(slurm_cluster, run_study):
    with ExitStack() as stack:
        with hold_queue(slurm_cluster):
            arguments = ["sweeps", "run", "mine.toml", "--cluster", "slurm", "--workers", "2", "-o", "waited"]
            process = stack.enter_context(slurm_cluster.start_as_user(*TWO_PROCESSES, *arguments))
            wait_until(
                lambda: "2 workers in the queue" in slurm_cluster.login.read_log(),
                get_diagnostics=slurm_cluster.login.read_log,
            )
            wait_for_status(slurm_cluster, "waited", lambda status: status.wait_reason == "2 workers in the queue")
            (dashboard,) = slurm_cluster.login.list_listeners() - slurm_cluster.login.list_exposed_listeners()
            assert f"http://{dashboard}/status" in slurm_cluster.login.read_log()
        assert process.wait(90) == 0, slurm_cluster.login.read_log()
    assert_same_cube(sweeps.open(slurm_cluster.home / "waited"), run_study(STUDY), rtol=1e-6)
    (log,) = slurm_cluster.home.glob("slurm-logs/dask-worker-*.err")
    assert NO_ROUTE_WARNING not in log.read_text() + slurm_cluster.login.read_log()
    assert not list(slurm_cluster.home.glob(".dask-jobqueue*")), "the temporary key was not deleted"


def test_submitted_study_survives_its_jobs_and_can_be_cancelled(slurm_cluster):
    def wait_for_progress(min_fraction):
        return wait_for_status(
            slurm_cluster, "long", lambda status: status.thread_count and status.completed_fraction > min_fraction
        )

    submit_study(slurm_cluster, "long", "--set", "trials=1e10")
    job_id = wait_for_progress(0).job_id
    worker_filter = f"--name=sweeps-worker-{job_id}"
    ports = {listener.rpartition(":")[2] for listener in slurm_cluster.node.list_exposed_listeners()} - SLURM_PORTS
    assert [slurm_cluster.node.requires_certificate(f"node:{port}") for port in ports] == [True] * 3

    with hold_queue(slurm_cluster):
        slurm_cluster.run_as_user("scancel", worker_filter)  # This simulates their time limit.
        (replacement_id,) = wait_until(
            lambda: list_jobs(slurm_cluster, worker_filter, "--states=PENDING", "--format=%i"), timeout=30
        )
        (driver,) = [child for child in slurm_cluster.daemons.children(recursive=True) if "drive" in child.cmdline()]
        driver.kill()
        restarted = wait_for_status(slurm_cluster, "long", lambda status: status.restart_count and status.wait_reason)
        assert replacement_id not in list_jobs(slurm_cluster, "--format=%i"), "a dead driver's worker is still queued"
    assert wait_for_progress(restarted.completed_fraction).job_id == job_id
    assert "restarted 1 time" in slurm_cluster.run_as_user("sweeps", "status", "long").stdout

    slurm_cluster.run_as_user("scancel", "--batch", "--signal=USR1", job_id)  # This is SLURM's time limit warning.
    wait_until(lambda: list_jobs(slurm_cluster, "--format=%i %T") == [f"{job_id} PENDING"], timeout=30)
    slurm_cluster.run_as_root("scontrol", "update", f"JobId={job_id}", "StartTime=now")
    requeued = wait_for_status(slurm_cluster, "long", lambda status: status.restart_count == 2 and status.thread_count)
    wait_for_progress(requeued.completed_fraction)

    assert "cancelled" in slurm_cluster.run_as_user("sweeps", "cancel", "long").stdout
    assert sweeps.open(slurm_cluster.home / "long")["mixtures/mix"].trials.max() > 0


def test_submitted_study_finishes_after_the_submitter_exits(slurm_cluster, run_study):
    with hold_queue(slurm_cluster):
        submit_study(slurm_cluster, "short")
        assert "queued" in slurm_cluster.run_as_user("sweeps", "status", "short").stdout
    assert wait_for_status(slurm_cluster, "short", lambda status: not status.is_active).state == "finished"
    assert_same_cube(sweeps.open(slurm_cluster.home / "short"), run_study(STUDY), rtol=1e-6)


def test_cancel_removes_a_pending_driver_from_the_queue(slurm_cluster):
    with hold_queue(slurm_cluster):
        submit_study(slurm_cluster, "pending")
        assert list_jobs(slurm_cluster)
        assert "cancelled" in slurm_cluster.run_as_user("sweeps", "cancel", "pending").stdout
        assert not list_jobs(slurm_cluster)


def test_rejected_job_is_reported_without_traceback(slurm_cluster):
    result = slurm_cluster.run_as_user(
        "DASK_JOBQUEUE__SLURM__QUEUE=absent", "sweeps", "run", "mine.toml", "--cluster", "slurm"
    )
    assert result.returncode
    assert "invalid partition" in result.stderr.lower()
    assert "Traceback" not in result.stderr


def test_jobs_that_cannot_start_a_worker_end_the_run(slurm_cluster):
    broken_variables = ["DASK_JOBQUEUE__SLURM__PYTHON=/absent", "DASK_SWEEPS__WAIT_FOR_WORKERS=1s"]
    result = slurm_cluster.run_as_user(
        *broken_variables, "sweeps", "run", "mine.toml", "--cluster", "slurm", "-o", "broken"
    )
    assert result.returncode == 1
    assert "keep ending before their workers connect" in result.stderr
