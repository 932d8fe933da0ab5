"""Filter tables that several theory tests share."""

THREE_FILTERS = {
    "a": {"rule": "lms", "mu": 0.08},
    "b": {"rule": "lms", "mu": 0.005},
    "c": {"rule": "nlms", "mu": 0.2},
}

RULES_WITH_THEORY = ["lms", "nlms", "lmf", "rls"]
