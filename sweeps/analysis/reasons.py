"""The verdicts on a theory, and the reasons for them."""

import enum

from mixture.statistics.tails import MIN_TRUSTED_TRIALS
from mixture.theory.modes import MAX_COLORED_TAPS

AGREES = "agrees"
DIFFERS = "differs"
INCONCLUSIVE = "inconclusive"
NOT_APPLICABLE = "not applicable"
VERDICTS = (AGREES, DIFFERS, INCONCLUSIVE, NOT_APPLICABLE)


class ReasonCode(enum.IntEnum):
    """Why a theory has its verdict in a cell. A comparison holds these in the variable `reason_code`.

    Members are in order of precedence: a cell has the first whose condition is true.
    """

    NO_MEMBER = 0
    NOT_COMPUTED = enum.auto()
    CLIPPED_WEIGHTS = enum.auto()
    TOO_MANY_TAPS = enum.auto()
    UNSUPPORTED_MEMBERS = enum.auto()
    UNSUPPORTED_RULE = enum.auto()
    NO_MOMENTS = enum.auto()
    PREDICTED_DIVERGENCE_ALL_DIVERGED = enum.auto()
    PREDICTED_DIVERGENCE_SOME_DIVERGED = enum.auto()
    PREDICTED_DIVERGENCE_HEAVY_TAILS = enum.auto()
    ALL_DIVERGED = enum.auto()
    DELAY_LINE_BURSTS = enum.auto()
    SOME_DIVERGED = enum.auto()
    TOO_FEW_TRIALS = enum.auto()
    HEAVY_TAILS = enum.auto()
    PREDICTED_DIVERGENCE_STABLE = enum.auto()
    DELAY_LINE_EXCEEDS_TOLERANCE = enum.auto()
    EXCEEDS_TOLERANCE = enum.auto()
    WITHIN_TOLERANCE = enum.auto()
    MONTE_CARLO_ERROR = enum.auto()

    @property
    def verdict(self) -> str:
        """The one of `VERDICTS` that this reason implies."""
        return _VERDICTS_AND_TEXTS[self][0]

    @property
    def text(self) -> str:
        """The reason as a clause, for people to read."""
        return _VERDICTS_AND_TEXTS[self][1]

    @property
    def is_self_evident(self) -> bool:
        """Whether the reason only restates its verdict."""
        return self in (ReasonCode.EXCEEDS_TOLERANCE, ReasonCode.WITHIN_TOLERANCE)


_DELAY_LINE_CAVEAT = "it takes regressors to be independent, but a delay line repeats its samples"

_VERDICTS_AND_TEXTS = {
    ReasonCode.NO_MEMBER: (NOT_APPLICABLE, "the family has fewer members in this cell"),
    ReasonCode.NOT_COMPUTED: (INCONCLUSIVE, "the run has not reached this cell yet"),
    ReasonCode.CLIPPED_WEIGHTS: (NOT_APPLICABLE, "no theory covers clipped weights"),
    ReasonCode.TOO_MANY_TAPS: (
        NOT_APPLICABLE,
        f"this theory does not cover a rule, or a colored input with more than {MAX_COLORED_TAPS:,} taps",
    ),
    ReasonCode.UNSUPPORTED_MEMBERS: (
        NOT_APPLICABLE,
        "this theory does not cover a member's rule, or unequal lengths on a colored input",
    ),
    ReasonCode.UNSUPPORTED_RULE: (NOT_APPLICABLE, "this theory does not cover the rule"),
    ReasonCode.NO_MOMENTS: (
        NOT_APPLICABLE,
        "every trial of a member diverged, so there are no moments to predict from",
    ),
    ReasonCode.PREDICTED_DIVERGENCE_ALL_DIVERGED: (
        INCONCLUSIVE,
        "the theory predicts divergence, and every trial did diverge",
    ),
    ReasonCode.PREDICTED_DIVERGENCE_SOME_DIVERGED: (
        INCONCLUSIVE,
        "the theory predicts divergence, and some trials did diverge",
    ),
    ReasonCode.PREDICTED_DIVERGENCE_HEAVY_TAILS: (
        INCONCLUSIVE,
        "the theory predicts divergence; no trial diverged, but the errors are heavy-tailed",
    ),
    ReasonCode.ALL_DIVERGED: (DIFFERS, "every trial diverged, but the theory predicts a finite error"),
    ReasonCode.DELAY_LINE_BURSTS: (
        INCONCLUSIVE,
        f"trials burst, which the theory does not predict: {_DELAY_LINE_CAVEAT}",
    ),
    ReasonCode.SOME_DIVERGED: (
        INCONCLUSIVE,
        "trials diverged, so the curve excludes them and its standard errors cannot be trusted",
    ),
    ReasonCode.TOO_FEW_TRIALS: (INCONCLUSIVE, f"fewer than {MIN_TRUSTED_TRIALS} trials"),
    ReasonCode.HEAVY_TAILS: (INCONCLUSIVE, "the errors are heavy-tailed, so their standard errors cannot be trusted"),
    ReasonCode.PREDICTED_DIVERGENCE_STABLE: (DIFFERS, "the theory predicts divergence, but the simulation is stable"),
    ReasonCode.DELAY_LINE_EXCEEDS_TOLERANCE: (
        DIFFERS,
        f"the theory is off by more than the tolerance: {_DELAY_LINE_CAVEAT}",
    ),
    ReasonCode.EXCEEDS_TOLERANCE: (DIFFERS, "the gap exceeds the tolerance by more than Monte Carlo error"),
    ReasonCode.WITHIN_TOLERANCE: (AGREES, "the gap is within the tolerance at every step"),
    ReasonCode.MONTE_CARLO_ERROR: (
        INCONCLUSIVE,
        "Monte Carlo error hides whether the gap is within the tolerance; raise `trials` or `window`",
    ),
}
