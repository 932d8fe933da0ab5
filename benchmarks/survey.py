"""This package against a scalar Numba loop over many shapes, on one core. Run as `python -m benchmarks.survey`.

Arguments keep only the cases whose names contain one of them. The package's time is a whole `sweeps.run`, with
every statistic, theory and file. The loop is timed on a sample of the cells and trials, and scaled up.
"""

import math
import tempfile
from dataclasses import replace

import numba
import numpy as np

import sweeps
from benchmarks import scalar
from benchmarks.cases import build_survey_cases
from benchmarks.timing import (
    measure_best_seconds,
    record_simulation_seconds,
    select_case_names,
    set_core_count,
    time_call,
)
from mixture.simd.lanes import WIDE_LANE_COUNT
from mixture.simd.vectors import allocate_vectors, make_packed_view

_LOOP_SAMPLE_SECONDS = 0.3
_MAX_LOOP_STEPS = 10**5
_MAX_LOOP_COMBINERS = 8
_MAX_CHECK_TRIALS = 256
_MAX_REPEATED_RUN_SECONDS = 1.5


@numba.njit
def _run_multiply_adds(address, count):
    """Run twelve independent chains, each a register wide."""
    vectors = make_packed_view(address, 4, 0.0, WIDE_LANE_COUNT)
    a = vectors[0]
    b = vectors[1]
    c = vectors[2]
    x = vectors[3]
    for _ in range(count):
        a = a * x + x
        b = b * x + x
        c = c * x + x
    vectors[0] = a + b + c


def measure_peak_flops():
    """Measure the floating-point operations per second that one core can reach."""
    buffer = allocate_vectors(4)
    count = 10**7
    seconds = measure_best_seconds(lambda: _run_multiply_adds(buffer.ctypes.data, count), 20)
    return 6 * WIDE_LANE_COUNT * count / seconds


def _time_run(study):
    with tempfile.TemporaryDirectory() as output_directory, record_simulation_seconds() as durations:
        seconds, _ = time_call(sweeps.run, study, output_directory, workers=1, progress=False)
    return seconds, sum(durations)


def measure_package_seconds(case):
    """Time a case in this package, after compiling its kernels. A short run is the better of two.

    Args:
        case: What to run.

    Returns:
        The seconds for the whole run, and for its simulation alone.
    """
    warmup_case = replace(
        case,
        trials=1,
        steps=10,
        window=1,
        signal_count=1,
        filter_setting_count=1,
        combiner_count=min(case.combiner_count, 2),
    )
    _time_run(warmup_case.make_study())
    study = case.make_study()
    times = _time_run(study)
    if times[0] < _MAX_REPEATED_RUN_SECONDS:
        times = min(times, _time_run(study))
    return times


def measure_loop_seconds(case, is_unrolled):
    """Time the scalar loop on a sample of a case, and check its curves.

    Args:
        case: What to run.
        is_unrolled: Whether the loop's length is a compile-time constant.

    Returns:
        The seconds that the whole case would take.
    """
    is_complex = case.field == "complex"
    is_delay_line = case.regressor == "delay_line"
    simulate = scalar.compile_simulator(
        case.filter_rule, case.combiner_rule, case.member_count, case.taps, is_complex, is_delay_line, is_unrolled
    )
    rng = np.random.Generator(np.random.SFC64(1))
    steps = min(case.steps, _MAX_LOOP_STEPS)
    system = case.make_system().astype(complex if is_complex else float)
    stride = math.ceil(case.combiner_count / _MAX_LOOP_COMBINERS)
    combiner_parameters = case.compute_combiner_parameters()[::stride]

    def simulate_sample(trials):
        for combiner_parameter in combiner_parameters:
            curves = simulate(rng, system, 0.1, case.compute_filter_parameters()[0], combiner_parameter, trials, steps)
        return curves

    simulate_sample(1)
    trials = max(1, int(_LOOP_SAMPLE_SECONDS / time_call(simulate_sample, 1)[0]))
    seconds, curves = min((time_call(simulate_sample, trials) for _ in range(2)), key=lambda timing: timing[0])
    _check_loop_curves(case, curves, trials)
    return seconds / (trials * len(combiner_parameters) * steps) * case.trials * case.steps * case.cell_count


def _check_loop_curves(case, curves, trials):
    """Assert that the loop's last cell ends at the same levels as in this package."""
    steps = len(curves)
    trials = min(trials, _MAX_CHECK_TRIALS)
    combiner_step = case.max_combiner_step * (0.01 if case.combiner_count > 1 else 1)
    cell_case = replace(
        case,
        steps=steps,
        window=steps // 10,
        trials=trials,
        signal_count=1,
        filter_setting_count=1,
        combiner_count=1,
        max_combiner_step=combiner_step,
    )
    with tempfile.TemporaryDirectory() as output_directory:
        cube = sweeps.run(cell_case.make_study(), output_directory, progress=False)
    if combiner_step <= 0.02 and steps >= 1000:
        expected = [cube[path].emse_final.item() for path in cube.attrs["groups"]]
        final_levels = curves[-steps // 10 :].mean(axis=0)[: len(expected)]
        np.testing.assert_allclose(final_levels, expected, rtol=0.1 + 1.5 / trials**0.5)


def print_case_row(name, case, peak_flops):
    """Time a case both ways, and print its row of the table.

    Args:
        name: The row's heading.
        case: What to run.
        peak_flops: The result of `measure_peak_flops`.
    """
    run_seconds, simulation_seconds = measure_package_seconds(case)
    loop_seconds = min(measure_loop_seconds(case, True), measure_loop_seconds(case, False))
    step_count = case.trials * case.steps
    nanoseconds = 1e9 * run_seconds / step_count / case.cell_count
    decimals = 2 if nanoseconds < 10 else 0
    peak_fraction = case.count_operations() * step_count / run_seconds / peak_flops
    print(
        f"| {name} | {run_seconds:.1f} | {nanoseconds:,.{decimals}f} | {loop_seconds / run_seconds:.1f} "
        f"| {loop_seconds / simulation_seconds:.1f} | {peak_fraction:.0%} |",
        flush=True,
    )


def main():
    """Print a table of the selected cases."""
    set_core_count(1)
    peak_flops = measure_peak_flops()
    print(f"Peak: {peak_flops / 1e9:.0f} GFLOP/s")
    print("| case | seconds | ns for a cell's step of a trial | times the loop | simulation alone | fraction of peak |")
    print("|---" * 6 + "|")
    cases = build_survey_cases()
    for name in select_case_names(cases):
        print_case_row(name, cases[name], peak_flops)


if __name__ == "__main__":
    main()
