"""A GPU against JAX on the same device, and against one of the host's cores. Run as `python -m benchmarks.gpu`.

It needs the `gpu` extra and a CUDA build of JAX. Arguments keep only the cases whose names contain one of them.
Times are whole runs into an empty directory, with every statistic, theory and file. Kernels are compiled beforehand.
"""

import multiprocessing
import os
import tempfile
from dataclasses import replace

import sweeps
from benchmarks.cases import Case
from benchmarks.studies import make_step_grid
from benchmarks.timing import measure_best_seconds, select_case_names, time_call

STEPS = 3000
DELAY_LINE_CASE = Case("nlms", None, 1, regressor="delay_line")
HALF_DIVERGED_CASE = Case(filter_setting_count=32, combiner_count=32, max_combiner_step=200)
# Each study, and its trials on a core and on the GPU.
CASES = {
    "fig2": (sweeps.Study.load("fig2"), 200_000, 10**8),
    "fig2 as bundled": (sweeps.Study.load("fig2"), 200_000, 200_000),
    "16³ grid": (make_step_grid(16, 16, 16), 2048, 2**20),
    "complex": (Case(field="complex").make_study(), 2**15, 2**23),
    "rls filters and mixture": (Case("rls", "rls").make_study(), 2**14, 2**22),
    "m = 8": (Case(member_count=8).make_study(), 2**14, 2**22),
    "half-diverged 32 × 32 map": (HALF_DIVERGED_CASE.make_study(), 1024, 2**17),
    "32 taps": (Case(taps=32).make_study(), 2**14, 2**20),
    "delay line of 128 taps": (replace(DELAY_LINE_CASE, taps=128).make_study(), 2**14, 2**18),
    "delay line of 1,024 taps": (replace(DELAY_LINE_CASE, taps=1024).make_study(), 2048, 2**15),
    "128 signals": (Case(signal_count=128).make_study(), 256, 256),
}


def measure_step_nanoseconds(study, trials, **options):
    """Time a whole run.

    Args:
        study: A study of `STEPS` steps.
        trials: How many trials to run.
        **options: Further arguments of `sweeps.run`.

    Returns:
        The nanoseconds for one step of one trial.
    """
    study = sweeps.Study.load(study, {"trials": trials})
    with tempfile.TemporaryDirectory() as output_directory:
        seconds, _ = time_call(sweeps.run, study, output_directory, progress=False, **options)
    return seconds / trials / STEPS * 1e9


def compile_case(name):
    """Compile a case's kernels for both devices, or load them from the cache.

    Args:
        name: A key of `CASES`.
    """
    for device in ("gpu", "cpu"):
        measure_step_nanoseconds(CASES[name][0], 1, device=device)


def print_peer_times():
    """Time Fig. 2 in JAX on the GPU, and in scalar Numba on a core."""
    from benchmarks import peers

    assert peers.jax.default_backend() == "gpu"
    jax_nanoseconds = measure_best_seconds(lambda: peers.simulate_jax_scan(2**20), 2) / 2**20 / STEPS * 1e9
    scalar_nanoseconds = measure_best_seconds(lambda: peers.simulate_scalar_numba(4096), 2) / 4096 / STEPS * 1e9
    print(
        f"Fig. 2, ns for a step of a trial: JAX on the GPU {jax_nanoseconds:.3f}; "
        f"scalar Numba on a core {scalar_nanoseconds:.1f}"
    )


def main():
    """Print a table of the selected cases."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    names = select_case_names(CASES)
    with multiprocessing.get_context("spawn").Pool() as pool:
        pool.map(compile_case, names, chunksize=1)
    print_peer_times()
    print("| case | trials | seconds | ns for a step of a trial | on one core | times one core |")
    print("|---" * 6 + "|")
    for name in names:
        study, cpu_trials, gpu_trials = CASES[name]
        compile_case(name)
        cpu_nanoseconds = measure_step_nanoseconds(study, cpu_trials, workers=1)
        gpu_nanoseconds = measure_step_nanoseconds(study, gpu_trials, device="gpu")
        gpu_seconds = gpu_nanoseconds * gpu_trials * STEPS / 1e9
        print(
            f"| {name} | {gpu_trials:,} | {gpu_seconds:.2f} | {gpu_nanoseconds:.3g} | {cpu_nanoseconds:.3g} "
            f"| {cpu_nanoseconds / gpu_nanoseconds:.3g} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
