"""The studies that the benchmarks time."""

import sweeps
from mixture.rules import RULES


def make_step_grid(fast_count, slow_count, mixture_count, *overrides):
    """Make Fig. 2's LMS mixture over a grid of its three step sizes.

    Args:
        fast_count: The number of step sizes of the fast filter.
        slow_count: The number for the slow filter.
        mixture_count: The number for the mixture.
        *overrides: Further changes, as for `--set`.

    Returns:
        The study.
    """
    return sweeps.Study.load(
        "fig2",
        [
            "mixtures.mix_rls=",
            f"filters.fast.mu={{log=[0.02,0.1],num={fast_count}}}",
            f"filters.slow.mu={{log=[0.001,0.01],num={slow_count}}}",
            f"mixtures.mix_lms.mu={{log=[0.001,0.012],num={mixture_count}}}",
            *overrides,
        ],
    )


def make_every_rule_study():
    """Make a study with every built-in rule, as a filter and as a mixture, on real and complex data."""
    parameters = {"mu": 0.01, "forgetting": 0.99, "leakage": 0.01}
    return sweeps.Study(
        trials=32,
        steps=300,
        signal={"taps": 7, "snr_db": 10, "field": ["real", "complex"]},
        filters={
            "every": {"rule": [rule for rule in RULES if rule != "convex"], **parameters},
            "slow": {"rule": "lms", "mu": 0.002},
        },
        mixtures={"mix": {"rule": list(RULES), **parameters}},
    )


def make_eight_member_study(*overrides):
    """Make 256 cells of an LMS mixture of eight LMS filters.

    Args:
        *overrides: Further changes, as for `--set`.

    Returns:
        The study.
    """
    document = make_step_grid(1, 1, 16).to_dict() | {
        "axes": {"span": {"log": [10, 100], "num": 16}},
        "filters": {"bank": {"count": 8, "rule": "lms", "mu": "0.1 / span ** (i / 7)"}},
    }
    return sweeps.Study.load(document, ["mixtures.mix_lms.mu={log=[0.0005,0.004],num=16}", *overrides])
