"""The CUDA backend, against the CPU backend: in Numba's simulator, and on a GPU if there is one."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest
from distributed import Client

import sweeps
from mixture.backends.registry import BACKENDS
from tests.support.cubes import assert_same_cube
from tests.support.paths import REPOSITORY_ROOT
from tests.support.processes import DaskProcesses
from tests.support.studies import make_small_study

CASES = ["rules", "signals", "divergence", "partitioned", "long_filters"]
GPU_ERROR = BACKENDS["gpu"].find_unavailable_reason()
SIMULATOR = {"NUMBA_ENABLE_CUDASIM": "1"}
needs_gpu = pytest.mark.skipif(bool(GPU_ERROR), reason="there is no GPU")


def run_case(directory, *arguments, **variables):
    environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join([str(REPOSITORY_ROOT), *sys.path])}
    subprocess.run(
        [sys.executable, "-m", "tests.support.gpu_cases", *arguments], cwd=directory, env=environment, check=True
    )


@pytest.mark.parametrize("case", CASES)
def test_the_simulator_agrees_with_the_cpu(tmp_path, case):
    run_case(tmp_path, "compare", case, **SIMULATOR)


@needs_gpu
@pytest.mark.parametrize("case", CASES)
def test_a_gpu_agrees_with_the_cpu(tmp_path, case):
    run_case(tmp_path, "compare", case)


@needs_gpu
def test_a_gpu_serves_worker_processes(tmp_path, run_study):
    study = make_small_study("trials=5000", "filters.fast.mu=[0.05,0.1]")
    cube = sweeps.run(study, tmp_path / "out", "local", workers=2, device="gpu")
    np.testing.assert_allclose(cube["mixtures/mix"].emse, run_study(study)["mixtures/mix"].emse, rtol=1e-5)


@pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="the gpu extra is not installed")
@pytest.mark.parametrize("case", ["signals", pytest.param("rules", marks=pytest.mark.thorough)])
def test_the_kernels_compile_for_a_gpu(tmp_path, case):
    run_case(tmp_path, "compile", case)


@pytest.mark.skipif(not GPU_ERROR, reason="there is a GPU")
def test_without_a_gpu_there_is_one_message(tmp_path, run_command):
    result = run_command("run", "fig2", "--device", "gpu")
    assert (result.returncode, result.stderr.count("\n"), "cannot use a GPU" in result.stderr) == (2, 1, True)
    assert not list(tmp_path.iterdir())


def test_only_workers_with_a_gpu_get_its_work(tmp_path, run_study, capsys):
    study = make_small_study("trials=3", "steps=20", "keep=[emse]")
    with DaskProcesses(tmp_path) as dask, Client(dask.address, set_as_default=False) as client:
        dask.start_worker(env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
        dask.start_worker(env=os.environ | SIMULATOR)
        client.wait_for_workers(2)
        cube = sweeps.run(study, tmp_path / "out", client, device="gpu")
    assert "cannot use a GPU" in capsys.readouterr().err
    assert_same_cube(cube, run_study(study), rtol=1e-4)
