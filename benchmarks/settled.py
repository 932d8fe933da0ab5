"""`settled` against the exact steady state of LMS. Run as `python -m benchmarks.settled`."""

import tempfile

import numpy as np

import sweeps

STEPS = 2000
SEEDS = [0, 1, 2]
# Each signal, and the parameters of its filter.
CASES = [
    ({"taps": 8, "snr_db": [0, 20, 40]}, {"mu": {"log": [1e-8, 0.1], "num": 85}}),
    ({"taps": 8, "snr_db": [10, 40], "correlation": [0.7, 0.9, 0.99]}, {"mu": {"log": [1e-3, 0.04], "num": 24}}),
    ({"taps": 8, "snr_db": [10, 40]}, {"taps": [1, 5], "mu": {"log": [1e-5, 0.04], "num": 24}}),
    ({"taps": 4, "noise_variance": 0.01, "drift": [1e-7, 1e-4]}, {"mu": {"log": [1e-4, 0.1], "num": 24}}),
]


def run_filter(signal, parameters, **options):
    """Run an LMS filter.

    Args:
        signal: The study's `[signal]` table.
        parameters: The filter's keys.
        **options: The study's top-level keys, such as `trials` and `steps`.

    Returns:
        The filter's group, in memory.
    """
    study = sweeps.Study(seed=SEEDS, signal=signal, filters={"f": {"rule": "lms", **parameters}}, **options)
    with tempfile.TemporaryDirectory() as output_directory:
        return sweeps.run(study, output_directory, progress=False)["filters/f"].to_dataset().load()


def compute_distances(signal, parameters):
    """Compute the exact distance from the last tenth of a run to its steady state.

    Args:
        signal: The study's `[signal]` table.
        parameters: The filter's keys.

    Returns:
        The distance in dB, [cell].
    """
    short_run = run_filter(signal, parameters, trials=0, steps=STEPS, window=STEPS // 10)
    steady_state = run_filter(signal, parameters, trials=0, steps=400_000, window=4000).emse_theory.isel(t=-1)
    if signal.keys() == {"taps", "snr_db"} and "taps" not in parameters:
        # The smallest step sizes of this case do not converge in 400,000 steps, so they need the closed form.
        mu = short_run.f_mu
        steady_state = mu * signal["taps"] * short_run.noise_variance / (2 - (signal["taps"] + 2) * mu)
    return abs(10 * np.log10(short_run.emse_theory.isel(t=-1) / steady_state)).values.ravel()


def main():
    """Print how many cells near and far from their steady state count as settled."""
    distances = np.concatenate([compute_distances(*case) for case in CASES])
    print("| trials | settled, of cells within 0.25 dB | settled, of cells beyond 1 dB |\n|---|---|---|")
    for trials in (32, 200, 4000):
        groups = [run_filter(*case, trials=trials, steps=STEPS, keep=[]) for case in CASES]
        settled = np.concatenate([group.settled.values.ravel() for group in groups])
        near = settled[distances < 0.25]
        far = settled[distances > 1]
        print(f"| {trials:,} | {near.sum():,} of {len(near):,} | {far.sum():,} of {len(far):,} |")


if __name__ == "__main__":
    main()
