"""The cube's variables: their meaning, their units, and the axes that each depends on."""

from dataclasses import dataclass
from typing import Literal

FORMAT_VERSION = 1
"""The version of the cube's layout. A reader refuses a later one."""

AxisScope = Literal["cell", "member_set", "optimum", "bound", "signal"]
"""The cell axes that a variable depends on.

- `cell`: all of its group's axes.
- `member_set`: those that decide a mixture's member set, or a filter's signal and length.
- `optimum`: those of the member set, and of the mixture's constraint.
- `bound`: those that decide the bound on the step size.
- `signal`: those of the signal.
"""

EXTRA_DIMENSIONS = {
    "t": "first step of the window",
    "member": "member filter",
    "member_2": "second member filter",
    "theory": "theory",
    "term": "assumption of the paper's theory that fails",
    "equation": "equation of the paper",
}
"""The `long_name` of each dimension that a variable may have after its cell axes."""

WINDOW_STEPS = "window_steps"
"""A coordinate along `t`, in cubes that have windows shorter than `window` before their last."""

TIME_COORDINATES = ("seconds", WINDOW_STEPS)
"""The optional coordinates along `t`. Only a recording with a sample rate has `seconds`."""


@dataclass(frozen=True)
class VariableSpec:
    """The declaration of a stored variable.

    Attributes:
        long_name: Its description: a format string, in which `steps` is the run's length.
        units: Its units, or `"1"`.
        extra_dimensions: Those of `EXTRA_DIMENSIONS` that follow its cell axes.
        axis_scope: The cell axes that it depends on.
        dtype: The name of its NumPy type.
        is_power: Whether it is a power, rather than a difference or an error of one, and so has a form in dB.
        excludes_diverged_trials: Whether it depends on only the trials that did not diverge.
    """

    long_name: str
    units: str
    extra_dimensions: tuple[str, ...] = ()
    axis_scope: AxisScope = "cell"
    dtype: str = "float64"
    is_power: bool = False
    excludes_diverged_trials: bool = True


POWER_UNITS = "signal power"
"""The units of a squared error or a squared signal."""

_COMMON_VARIABLES = {
    "emse": VariableSpec("excess mean-square error", POWER_UNITS, ("t",), is_power=True),
    "emse_se": VariableSpec("standard error of emse", POWER_UNITS, ("t",)),
    "mse": VariableSpec("mean-square error", POWER_UNITS, ("t",), is_power=True),
    "noise_power": VariableSpec(
        "total variance of the noise", POWER_UNITS, ("t",), "signal", is_power=True, excludes_diverged_trials=False
    ),
    "emse_theory": VariableSpec("predicted excess mean-square error", POWER_UNITS, ("t", "theory"), is_power=True),
    "emse_final": VariableSpec("emse over the last tenth of the run", POWER_UNITS, is_power=True),
    "emse_final_se": VariableSpec("standard error of emse_final", POWER_UNITS),
    "mse_final": VariableSpec("mse over the last tenth of the run", POWER_UNITS, is_power=True),
    "settled": VariableSpec("a longer run would end at the same level", "1", dtype="bool"),
    "se_trusted": VariableSpec(
        "enough trials, none diverged, and light tails", "1", dtype="bool", excludes_diverged_trials=False
    ),
    "se_conditional": VariableSpec(
        "the standard errors hold for this recording only", "1", dtype="bool", excludes_diverged_trials=False
    ),
    "p_diverged": VariableSpec(
        "fraction of trials that diverged within {steps:,} steps", "1", excludes_diverged_trials=False
    ),
    "p_diverged_low": VariableSpec("lower end of the 95% interval of p_diverged", "1", excludes_diverged_trials=False),
    "p_diverged_high": VariableSpec("upper end of the 95% interval of p_diverged", "1", excludes_diverged_trials=False),
    "divergence_rate": VariableSpec(
        "diverged trials for each step that the trials ran", "1/step", excludes_diverged_trials=False
    ),
    "divergence_rate_low": VariableSpec(
        "lower end of the 95% interval of divergence_rate", "1/step", excludes_diverged_trials=False
    ),
    "divergence_rate_high": VariableSpec(
        "upper end of the 95% interval of divergence_rate", "1/step", excludes_diverged_trials=False
    ),
    "trials": VariableSpec("trials run, diverged ones included", "1", dtype="int64", excludes_diverged_trials=False),
    "computed": VariableSpec("the cell is finished", "1", dtype="bool", excludes_diverged_trials=False),
    "mu_bound": VariableSpec(
        "predicted mean-square bound on the step", "step size", axis_scope="bound", excludes_diverged_trials=False
    ),
    "mu_bound_independent": VariableSpec(
        "mu_bound if the regressors were independent", "step size", axis_scope="bound", excludes_diverged_trials=False
    ),
}
OPTIONAL_VARIABLES = frozenset({"noise_power", "emse_floor", "se_conditional", "mu_bound_independent"})
"""A cube has these only if its study calls for them, whatever it keeps."""

FILTER_VARIABLES = _COMMON_VARIABLES | {
    "msd": VariableSpec("mean-square deviation of the weights", "1", ("t",), is_power=True),
    "emse_floor": VariableSpec(
        "least emse at this length, at the run's end",
        POWER_UNITS,
        axis_scope="member_set",
        is_power=True,
        excludes_diverged_trials=False,
    ),
}
MIXTURE_VARIABLES = _COMMON_VARIABLES | {
    "weight": VariableSpec("mean mixture weight", "1", ("t", "member")),
    "weight_variance": VariableSpec("variance of the mixture weight", "1", ("t", "member")),
    "weight_optimal": VariableSpec("best mixture weight", "1", ("t", "member"), "optimum"),
    "emse_optimal": VariableSpec("emse at the best weights", POWER_UNITS, ("t",), "optimum", is_power=True),
    "emse_best_member": VariableSpec("least emse of any member", POWER_UNITS, ("t",), "member_set", is_power=True),
    "cross_emse": VariableSpec(
        "cross excess error of two members", POWER_UNITS, ("t", "member", "member_2"), "member_set", is_power=True
    ),
    "gap": VariableSpec("simulated emse minus the paper's theory, by cause", POWER_UNITS, ("t", "term")),
    "emse_steady_state": VariableSpec("predicted steady-state emse", POWER_UNITS, ("equation",), is_power=True),
    "mu_bound_final": VariableSpec(
        "mu_bound over the last tenth of the run", "step size", axis_scope="bound", excludes_diverged_trials=False
    ),
}

RECORDED_FILTER_VARIABLES = {
    "mse": VariableSpec("measured error power", POWER_UNITS, ("t",), is_power=True),
    "erle": VariableSpec("echo-return-loss enhancement", "dB", ("t",)),
    "desired_power": VariableSpec(
        "power of the desired signal", POWER_UNITS, ("t",), "signal", is_power=True, excludes_diverged_trials=False
    ),
    "mse_final": _COMMON_VARIABLES["mse_final"],
    "erle_final": VariableSpec("erle over the last tenth of the run", "dB"),
    "diverged_at": VariableSpec("the sample at which it diverged", "samples", excludes_diverged_trials=False),
    "p_diverged": VariableSpec("1 if it diverged", "1", excludes_diverged_trials=False),
    "trials": _COMMON_VARIABLES["trials"],
    "computed": _COMMON_VARIABLES["computed"],
}
RECORDED_MIXTURE_VARIABLES = RECORDED_FILTER_VARIABLES | {"weight": MIXTURE_VARIABLES["weight"]}

# `noise_variance` is written with a group's coordinates, and is one of them if the study sweeps it.
_ALL_VARIABLES = {
    "noise_variance": VariableSpec("noise variance", POWER_UNITS, is_power=True, excludes_diverged_trials=False),
    **RECORDED_MIXTURE_VARIABLES,
    **FILTER_VARIABLES,
    **MIXTURE_VARIABLES,
}


def is_power(name: str) -> bool:
    """Check whether a variable has a form in dB.

    Args:
        name: Any name.

    Returns:
        The `is_power` of the stored variable of that name; False if there is none.
    """
    return name in _ALL_VARIABLES and _ALL_VARIABLES[name].is_power


def excludes_diverged_trials(name: str) -> bool:
    """Check whether a variable is biased in a cell with diverged trials.

    Args:
        name: Any name.

    Returns:
        The `excludes_diverged_trials` of the stored variable of that name; True if there is none.
    """
    return name not in _ALL_VARIABLES or _ALL_VARIABLES[name].excludes_diverged_trials
