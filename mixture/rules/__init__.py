"""The built-in adaptation rules, and everything that a custom rule imports.

`Rule` documents how to write a rule. To add a built-in one, put it in a module of its own and register it in `RULES`.
"""

from mixture.rules.apa import Apa
from mixture.rules.contract import Key, Rule
from mixture.rules.convex import Convex
from mixture.rules.ipnlms import Ipnlms
from mixture.rules.leaky_lms import LeakyLms
from mixture.rules.lmf import Lmf
from mixture.rules.lms import Lms
from mixture.rules.nlms import Nlms
from mixture.rules.power_lms import PowerLms
from mixture.rules.rls import Rls
from mixture.rules.sign_lms import SignLms
from mixture.simd.functions import abs2, conj, exp, imag, log, maximum, minimum, real, sign, sqrt, tanh, where

RULES: dict[str, type[Rule]] = {
    "lms": Lms,
    "nlms": Nlms,
    "lmf": Lmf,
    "rls": Rls,
    "sign_lms": SignLms,
    "leaky_lms": LeakyLms,
    "power_lms": PowerLms,
    "apa": Apa,
    "ipnlms": Ipnlms,
    "convex": Convex,
}
"""The built-in rules, by the value of a study's `rule` key."""

__all__ = [
    "RULES",
    "Key",
    "Rule",
    "abs2",
    "conj",
    "exp",
    "imag",
    "log",
    "maximum",
    "minimum",
    "real",
    "sign",
    "sqrt",
    "tanh",
    "where",
]
