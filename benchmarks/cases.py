"""The cases of the survey: studies of many shapes, each of which the scalar loop can also run."""

from dataclasses import dataclass

import numpy as np

import sweeps
from benchmarks import scalar

_STEP_SIZES = {
    "lms": 0.2,
    "nlms": 0.5,
    "lmf": 0.01,
    "sign_lms": 0.05,
    "leaky_lms": 0.2,
    "power_lms": 0.2,
    "ipnlms": 0.5,
    "apa": 0.3,
}


@dataclass(frozen=True)
class Case:
    """Filters of one rule, and their affine mixture, over a grid of three axes.

    Attributes:
        filter_rule: The rule of every filter.
        combiner_rule: The rule of the mixture, or None for no mixture.
        member_count: The number of filters.
        taps: The length of the system and of the filters.
        field: "real" or "complex".
        regressor: "independent" or "delay_line".
        window: As in a study.
        trials: As in a study.
        steps: As in a study.
        signal_count: The size of the axis of noise variances.
        filter_setting_count: The size of the axis that scales every filter's parameter.
        combiner_count: The size of the axis of the mixture's parameter.
        max_combiner_step: The mixture's largest step size; for RLS, 1 − its smallest forgetting factor.
    """

    filter_rule: str = "lms"
    combiner_rule: str | None = "lms"
    member_count: int = 2
    taps: int = 7
    field: str = "real"
    regressor: str = "independent"
    window: int = 10
    trials: int = 32_768
    steps: int = 3000
    signal_count: int = 1
    filter_setting_count: int = 1
    combiner_count: int = 1
    max_combiner_step: float = 0.02

    @property
    def cell_count(self):
        """The number of cells in the grid."""
        return self.signal_count * self.filter_setting_count * self.combiner_count

    def compute_filter_parameters(self):
        """Compute the step sizes or forgetting factors of the filters, [setting, member]."""
        scales = np.geomspace(1, 0.3, self.filter_setting_count)[:, None] * np.geomspace(1, 0.1, self.member_count)
        if self.filter_rule == "rls":
            return 1 - 0.03 * scales / self.taps  # With a shorter memory, the textbook recursion is unstable.
        step_sizes = _STEP_SIZES[self.filter_rule] * scales
        return step_sizes if self.filter_rule in scalar.NORMALIZED_RULES else step_sizes / self.taps

    def compute_combiner_parameters(self):
        """Compute the step sizes or forgetting factors of the mixture, [combiner]."""
        step_sizes = self.max_combiner_step * np.geomspace(1, 0.01, self.combiner_count)
        return 1 - step_sizes if self.combiner_rule == "rls" else step_sizes

    def make_system(self):
        """Make a fixed random system of unit norm, [tap]."""
        system = np.random.default_rng(0).standard_normal(self.taps)
        return system / np.linalg.norm(system)

    def make_study(self):
        """Make the study that runs this case."""
        filters = {
            f"f{index}": _make_stage_table(self.filter_rule, {"along": "setting", "values": values})
            for index, values in enumerate(self.compute_filter_parameters().T)
        }
        mixtures = {}
        if self.combiner_rule:
            mixtures["mix"] = _make_stage_table(self.combiner_rule, self.compute_combiner_parameters())
        return sweeps.Study(
            trials=self.trials,
            steps=self.steps,
            window=self.window,
            axes={"setting": range(self.filter_setting_count)},
            signal={
                "system": self.make_system(),
                "noise_variance": np.geomspace(0.01, 0.001, self.signal_count),
                "field": self.field,
                "regressor": self.regressor,
            },
            filters=filters,
            mixtures=mixtures,
        )

    def count_operations(self):
        """Count the operations in one step of one trial: shared work once, and no random numbers or statistics."""
        per_setting = self.member_count * scalar.count_operations(self.filter_rule, self.taps)
        if self.combiner_rule:
            per_setting += self.combiner_count * scalar.count_operations(self.combiner_rule, self.member_count - 1)
        per_signal = 2 * self.taps + self.filter_setting_count * per_setting
        return self.signal_count * per_signal * (4 if self.field == "complex" else 1)


def _make_stage_table(rule, values):
    table = {"rule": rule, "forgetting" if rule == "rls" else "mu": values}
    if rule == "leaky_lms":
        table["leakage"] = 0.01
    return table


def build_survey_cases():
    """Build every case of the survey, by name."""
    return _build_rule_cases() | _build_length_cases() | _build_size_cases()


def _build_rule_cases():
    cases = {}
    for field, trials in (("real", 32_768), ("complex", 16_384)):
        for rule in scalar.UPDATES:
            if rule != "convex":
                filter_trials = trials // 2 if rule == "rls" else trials
                cases[f"filter {rule}, {field}"] = Case(rule, field=field, trials=filter_trials)
            cases[f"mixture {rule}, {field}"] = Case(combiner_rule=rule, field=field, trials=trials)
    for member_count in (4, 8):
        for rule in ("lms", "rls", "convex"):
            case = Case(combiner_rule=rule, member_count=member_count, trials=65_536 // member_count)
            cases[f"m = {member_count}, {rule}"] = case
    return cases


def _build_length_cases():
    cases = {}
    for taps in (7, 32, 128, 1024):
        if taps > 7:
            cases[f"{taps} taps, independent"] = Case(taps=taps, trials=262_144 // taps)
        for rule in ("lms", "nlms", "ipnlms", "apa"):
            case = Case(rule, None, 1, taps, regressor="delay_line", trials=2**21 // max(taps, 16))
            cases[f"{taps} taps, delay line, {rule}"] = case
    cases["256 taps, delay line, complex nlms"] = Case("nlms", None, 1, 256, "complex", "delay_line", trials=2048)
    for taps, trials, steps in ((32, 2048, 3000), (128, 512, 1000), (512, 64, 300), (1024, 32, 200)):
        cases[f"{taps} taps, rls"] = Case("rls", None, 1, taps, regressor="delay_line", trials=trials, steps=steps)
    return cases


def _build_size_cases():
    cases = {f"window {window}": Case(window=window) for window in (1, 100)}
    cases["window 1, 256 mixers"] = Case(window=1, combiner_count=256, trials=1024)
    for trials in (256, 2048, 10**5, 10**6):
        cases[f"{trials:,} trials"] = Case(trials=trials)
    cases["100 steps"] = Case(steps=100, trials=10**6)
    for steps in (10**5, 10**6):
        cases[f"{steps:,} steps"] = Case(steps=steps, window=steps // 100, trials=256)
    for name, axis_size in (
        ("128 signals", {"signal_count": 128}),
        ("256 filters", {"filter_setting_count": 256}),
        ("2048 mixers", {"combiner_count": 2048}),
    ):
        for trials in (50, 256):
            cases[f"{name}, {trials} trials"] = Case(trials=trials, **axis_size)
    cases["half-diverged map"] = Case(filter_setting_count=32, combiner_count=32, trials=1024, max_combiner_step=200)
    return cases
