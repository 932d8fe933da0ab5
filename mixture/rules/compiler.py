"""Compile a rule into functions that kernels call. They work on SIMD lanes and on scalars alike."""

import types
from collections.abc import Callable
from typing import Any, NamedTuple

from mixture.jit.compiler import jit_inline, synchronized_cache
from mixture.rules.contract import Rule
from mixture.simd.functions import FUNCTIONS, abs2, conj
from mixture.simd.lanes import Lanes
from mixture.simd.vectors import VectorView

SCALAR_FASTMATH_FLAGS = {"reassoc", "contract", "arcp"}
"""LLVM flags that let the loops over taps of a scalar kernel be vectorized. NaN and infinity keep their meaning."""

RULE_FUNCTION_NAMES = tuple(function.__name__ for function in FUNCTIONS)
"""The functions of `mixture.rules` that a rule may call."""


class CompiledRule(NamedTuple):
    """A rule's functions in a uniform signature, callable from kernels.

    `outputs` and `desired` are the members' outputs and the desired signal. Only a rule that `reads_members` uses
    them. `keys` is a tuple with the value of each key.

    Attributes:
        start: `start(w, state, *keys)` initializes the state.
        step: `step(w, u, target, noise, state, outputs, desired, keys)` filters `u`, adapts toward `target` + `noise`,
            and returns the excess error: `target` minus the output before the update.
        adapt: `adapt(w, u, e, state, outputs, desired, keys)` applies the update for the error `e`.
        gain: The rule's `gain(e, energy, *keys)`, or None if it defines `update`.
    """

    start: Callable[..., None]
    step: Callable[..., Lanes]
    adapt: Callable[..., None]
    gain: Any


def get_rule_cache_name(rule: type[Rule]) -> str:
    """Get the name that identifies a rule in the cache files of compiled kernels.

    Args:
        rule: The rule.

    Returns:
        The class name, followed for a custom rule by a prefix of its digest.
    """
    return f"{rule.__name__}{rule.digest[:16]}"


@synchronized_cache
def compile_rule(rule: type[Rule], is_scalar: bool = False) -> CompiledRule:
    """Make a rule's functions callable from kernels. Machine code is generated when such a kernel is compiled.

    Args:
        rule: The rule.
        is_scalar: Whether the kernel runs one trial at a time, and so needs `SCALAR_FASTMATH_FLAGS`.

    Returns:
        The functions.
    """
    options = {"fastmath": SCALAR_FASTMATH_FLAGS} if is_scalar else {}

    def register_copy(function: Any) -> Any:
        # Numba accepts only one set of options for each function object.
        copy = types.FunctionType(function.__code__, function.__globals__, None, None, function.__closure__)
        return jit_inline(copy, **options)

    gain: Any = register_copy(rule.gain) if rule.gain else None
    reads_members = rule.reads_members

    def update_from_gain(w: VectorView, u: VectorView, e: Lanes, state: VectorView, *keys: float) -> None:
        energy = 0.0  # LLVM removes this sum if the gain does not use it.
        for k in range(len(w)):
            energy += abs2(u[k])
        scale = gain(e, energy, *keys)
        for k in range(len(w)):
            w[k] += scale * conj(u[k])

    update = register_copy(rule.update or update_from_gain)

    @register_copy
    def adapt(
        w: VectorView, u: VectorView, e: Lanes, state: VectorView, outputs: VectorView, desired: Lanes, keys: Any
    ) -> None:
        if reads_members:
            update(w, u, e, state, outputs, desired, *keys)
        else:
            update(w, u, e, state, *keys)

    @register_copy
    def step(
        w: VectorView,
        u: VectorView,
        target: Lanes,
        noise: Lanes,
        state: VectorView,
        outputs: VectorView,
        desired: Lanes,
        keys: Any,
    ) -> Lanes:
        excess_error = target
        for k in range(len(w)):
            excess_error -= w[k] * u[k]
        adapt(w, u, excess_error + noise, state, outputs, desired, keys)
        return excess_error

    return CompiledRule(register_copy(rule.start), step, adapt, gain)
