"""The arithmetic of one filter step and one combiner step, shared by all backends.

Every function works alike on lanes, on scalars and on NumPy arrays. A member set's signals are z = (s, e_1, …, e_m):
the system's output, then each member's excess error. A combiner adapts β so that βᵀκ follows a target:

    constraint      target   κ_i
    unconstrained   s        s − e_i, which is member i's output
    affine          e_m      e_m − e_i, for i < m
"""

from collections.abc import Callable
from typing import Any

from mixture.jit.compiler import jit_inline, synchronized_cache
from mixture.rules import Rule
from mixture.rules.clipping import clip_weights
from mixture.rules.compiler import compile_rule
from mixture.simd.functions import abs2
from mixture.simd.lanes import Lanes
from mixture.simd.vectors import VectorView


@jit_inline
def compute_unmodeled_energy(system: Any, weight_count: int, taps: int) -> Lanes:
    """Sum the squares of the system's taps that lie past a filter's end.

    Args:
        system: [tap].
        weight_count: The filter's length.
        taps: The system's length.

    Returns:
        Σ|w_o[k]|² for k ≥ `weight_count`.
    """
    energy = 0.0
    for k in range(weight_count, taps):
        energy += abs2(system[k])
    return energy


@jit_inline
def compute_squared_deviation(w: VectorView, system: Any, taps: int) -> Lanes:
    """Compute ‖w_o − w‖².

    Args:
        w: [tap]; the filter's weights.
        system: [tap]; padded with zeros to the filter's length.
        taps: The system's length.

    Returns:
        The squared deviation.
    """
    total = abs2(w[0] - system[0])
    for k in range(1, len(w)):
        total += abs2(w[k] - system[k])
    return total + compute_unmodeled_energy(system, len(w), taps)


@jit_inline
def get_target_index(member_count: int, is_affine: int) -> int:
    """Find a combiner's target in z.

    Args:
        member_count: m.
        is_affine: Whether the members' weights add up to 1.

    Returns:
        The index of the target in z = (s, e_1, …, e_m).
    """
    return member_count if is_affine else 0


@jit_inline
def compute_regressor_entry(target: Lanes, member_error: Lanes) -> Lanes:
    """Compute one entry of a combiner's regressor.

    Args:
        target: The combiner's target. With s, the result is the member's output.
        member_error: e_i.

    Returns:
        κ_i.
    """
    return target - member_error


@synchronized_cache
def compile_combiner_step(rule: type[Rule], is_clipped: bool) -> Callable[..., Lanes]:
    """Build one step of a combiner, for kernels to call.

    Args:
        rule: The adaptation rule.
        is_clipped: Whether the weights are clipped after the update.

    Returns:
        A function of β, κ, the target, the noise, the rule's state, the members' outputs, the desired signal, the
        rule's parameters and `(min_weight, max_weight, is_affine)`. It adapts β and returns the excess error.
    """
    step = compile_rule(rule).step

    @jit_inline
    def step_combiner(
        w: VectorView,
        u: VectorView,
        target: Lanes,
        noise: Lanes,
        state: VectorView,
        outputs: VectorView,
        desired: Lanes,
        parameters: Any,
        clip_options: tuple[float, float, bool],
    ) -> Lanes:
        error = step(w, u, target, noise, state, outputs, desired, parameters)
        if is_clipped:
            clip_weights(w, *clip_options)
        return error

    return step_combiner
