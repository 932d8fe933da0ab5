"""This package against its peers on one core, then on two. Run as `python -m benchmarks.speed` on Linux.

The package's time is a whole `sweeps.run` into an empty directory: every statistic, every theory, the stored
accumulators and the cube. Each time is the best of three, after a run that compiles.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import padasip

import sweeps
from benchmarks.studies import make_eight_member_study, make_step_grid
from benchmarks.timing import measure_best_seconds, set_core_count, time_call

STEPS = 3000
REPEAT_COUNT = 3


def measure_run_seconds(study, workers):
    """Time a study.

    Args:
        study: What to run.
        workers: The number of threads, and of cores.

    Returns:
        The best time in seconds for a fresh run, and for building the cube alone from its stored accumulators.
    """
    set_core_count(workers)

    def time_run_and_rebuild(study):
        with tempfile.TemporaryDirectory() as output_directory:
            run_seconds = time_call(sweeps.run, study, output_directory, workers=workers, progress=False)[0]
            Path(output_directory, "current").unlink()
            rebuild_seconds = time_call(sweeps.run, study, output_directory, workers=workers, progress=False)[0]
        return run_seconds, rebuild_seconds

    time_run_and_rebuild(sweeps.Study.load(study, ["trials=1"]))
    return np.min([time_run_and_rebuild(study) for _ in range(REPEAT_COUNT)], axis=0)


def measure_peers():
    """Check each peer against this package on Fig. 2, and return its nanoseconds for one step of one trial."""
    set_core_count(1)
    from benchmarks import peers  # JAX sizes its thread pool as it starts.

    with tempfile.TemporaryDirectory() as output_directory:
        cube = sweeps.run(sweeps.Study.load("fig2", ["trials=2048"]), output_directory, progress=False)
    expected = [float(cube[path].emse_final) for path in cube.attrs["groups"]]
    nanoseconds = {}
    for name, simulate, trials in (
        ("padasip_loop", peers.simulate_padasip_loop, 16),
        ("numpy_batch", peers.simulate_numpy_batch, 2048),
        ("jax_scan", peers.simulate_jax_scan, 2048),
        ("scalar_numba", peers.simulate_scalar_numba, 8192),
    ):
        np.testing.assert_allclose(simulate(trials)[-300:].mean(axis=0), expected, rtol=1.5 / trials**0.5)
        nanoseconds[name] = measure_best_seconds(partial(simulate, trials), REPEAT_COUNT) / trials / STEPS * 1e9
    return nanoseconds


def print_study_time(name, study, cell_trial_count, baseline_nanoseconds):
    """Time a study on one core and on two.

    Args:
        name: The heading of its line.
        study: What to run.
        cell_trial_count: Its cells times its trials.
        baseline_nanoseconds: The scalar Numba peer's time for one step of one trial.
    """
    one_core_seconds, rebuild_seconds = measure_run_seconds(study, workers=1)
    two_core_seconds, _ = measure_run_seconds(study, workers=2)
    nanoseconds = one_core_seconds / cell_trial_count / STEPS * 1e9
    print(
        f"{name:14} {nanoseconds:10.3f} ns per cell's trial-step  {baseline_nanoseconds / nanoseconds:.1f} × the "
        f"baseline;  {one_core_seconds:.1f} s, two cores {one_core_seconds / two_core_seconds:.2f} ×;  "
        f"theory, statistics and the cube add {rebuild_seconds / (one_core_seconds - rebuild_seconds):.0%}"
    )


def print_recording_time():
    """Time one filter on a recording, against padasip."""
    set_core_count(1)
    x, d = np.random.default_rng(0).standard_normal((2, 200_000))
    regressors = np.lib.stride_tricks.sliding_window_view(np.r_[np.zeros(31), x], 32)[:, ::-1]
    seconds = measure_best_seconds(lambda: sweeps.Filter("nlms", 32, mu=0.5).process(x, d), REPEAT_COUNT)
    padasip_seconds = measure_best_seconds(
        lambda: padasip.filters.FilterNLMS(32, mu=0.5).run(d, regressors), REPEAT_COUNT
    )
    nanoseconds = seconds / len(x) * 1e9
    print(f"one NLMS filter of 32 taps: {nanoseconds:.0f} ns a sample, {padasip_seconds / seconds:.0f} × padasip")


def main():
    """Print the times of the peers, then of this package."""
    peer_nanoseconds = measure_peers()
    baseline = peer_nanoseconds["scalar_numba"]
    for name, nanoseconds in peer_nanoseconds.items():
        print(f"{name:14} {nanoseconds:10.1f} ns per trial-step  {baseline / nanoseconds:7.3f} × the baseline")
    print_study_time("fig2", sweeps.Study.load("fig2"), 200_000, baseline)
    print_study_time("16³ grid", make_step_grid(16, 16, 16, "trials=2048"), 2048 * 16**3, baseline)
    print_study_time("m = 8", make_eight_member_study("trials=2000"), 2000 * 256, baseline)
    print_recording_time()


if __name__ == "__main__":
    main()
