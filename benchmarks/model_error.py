"""The error of `model`, the theory that needs no simulation, for each rule and each pair of rules.

Run as `python -m benchmarks.model_error`. It prints the tables of docs/theory.md.
"""

import itertools
import tempfile

import numpy as np

import sweeps

TAPS = (7, 24)
STEPS = 3000
TRIALS = 2000
RULES = ("lms", "nlms", "lmf", "rls")
SPEED_AXES = {"fast": [0.15, 0.5], "slow": [0.01, 0.05]}
"""The step sizes, as fractions of their bound."""


def make_filter_table(rule, fraction_axis, taps):
    """Make a filter whose step size is a fraction of its bound. LMF has no bound, and takes LMS's over 12.

    Args:
        rule: One of `RULES`.
        fraction_axis: The axis that holds the fraction.
        taps: The filter's length.

    Returns:
        Its table in a study.
    """
    bound = 2 / (taps + 2)
    parameters_by_rule = {
        "lms": {"mu": f"{fraction_axis} * {bound}"},
        "nlms": {"mu": f"{fraction_axis} * 2"},
        "lmf": {"mu": f"{fraction_axis} * {bound} / 12"},
        "rls": {"forgetting": f"1 - {fraction_axis} * {bound}"},
    }
    return parameters_by_rule[rule] | {"rule": rule}


def make_study(taps):
    """Make a study with a fast and a slow filter of each rule, and the mixtures of each fast one with each slow one.

    Args:
        taps: The system's length.

    Returns:
        The study's document.
    """
    filters = {
        f"{speed}_{rule}": make_filter_table(rule, speed, taps) for speed, rule in itertools.product(SPEED_AXES, RULES)
    }
    mixture_table = {"rule": ["lms", "rls"], "mu": 0.05, "forgetting": 0.97}
    mixtures = {
        f"{fast_rule}-{slow_rule}": mixture_table | {"of": [f"fast_{fast_rule}", f"slow_{slow_rule}"]}
        for fast_rule, slow_rule in itertools.product(RULES, RULES)
    }
    return {
        "trials": TRIALS,
        "steps": STEPS,
        "axes": SPEED_AXES,
        "signal": {"taps": taps, "snr_db": [0, 20], "field": ["real", "complex"]},
        "filters": filters,
        "mixtures": mixtures,
    }


def print_row(heading, gaps_by_column):
    """Print the median and the worst gap of each column, as a Markdown row.

    Args:
        heading: The first cell.
        gaps_by_column: A list of gaps in dB for each further cell.
    """
    cells = [f"{np.median(gaps):.2f} / {np.max(gaps):.2f}" for gaps in gaps_by_column]
    print(f"| {heading} | {' | '.join(cells)} |")


def main():
    """Print the gaps of the filters and of their mixtures."""
    filter_gaps = {rule: [] for rule in RULES}
    mixture_gaps = {pair: [] for pair in itertools.product(RULES, RULES)}
    for taps in TAPS:
        with tempfile.TemporaryDirectory() as output_directory:
            cube = sweeps.run(make_study(taps), output_directory)
            comparison = sweeps.compare(cube, theory="model", start=5 * taps)
        for speed, rule in itertools.product(SPEED_AXES, RULES):
            filter_gaps[rule].extend(comparison[f"filters/{speed}_{rule}"]["rms_db"].values.flat)
        for (fast_rule, slow_rule), gaps in mixture_gaps.items():
            gaps.extend(comparison[f"mixtures/{fast_rule}-{slow_rule}"]["rms_db"].values.flat)

    print("RMS gap in dB, median / worst")
    print(f"| | {' | '.join(RULES)} |")
    print("|---" * (1 + len(RULES)) + "|")
    print_row("the filter alone", filter_gaps.values())
    for fast_rule in RULES:
        print_row(f"mixed with a fast {fast_rule}", [mixture_gaps[fast_rule, slow_rule] for slow_rule in RULES])
    all_gaps = np.concatenate(list(mixture_gaps.values()))
    print(f"{(all_gaps <= 1).sum()} of {len(all_gaps)} mixture cells are within 1 dB")


if __name__ == "__main__":
    main()
