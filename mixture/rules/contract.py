"""The interface that every adaptation rule implements."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from mixture.simd.vectors import VectorView
from mixture.types import Floats, ParameterSpec

Key = ParameterSpec
"""The declaration of one of a rule's keys: its name, its default and its valid range."""


@dataclass(frozen=True)
class InputStatistics:
    """The input of a batch of filters, as `Rule.compute_dynamics` receives it.

    Attributes:
        taps: The length of every filter in the batch.
        variance: [filter, 1]; the variance of one entry of the regressor.
        energies: [filter, point]; the values of ‖u‖² at which to evaluate the gain.
        bin_edges: [bin + 1]; the first step of each bin of time, then the step count.
    """

    taps: int
    variance: Floats
    energies: Floats
    bin_edges: Floats


@dataclass(frozen=True)
class LeastSquaresDynamics:
    """The behavior of a least-squares filter at the start of each bin, in closed form.

    Attributes:
        decay: [filter, bin]; the fraction of the mean weight error that one step removes.
        bias: [filter, bin]; the excess error that remains from the initial weights, divided by the signal's power.
        misadjustment: [filter, bin]; the excess error that the noise causes, divided by the noise's power.
        forgetting: [filter, 1]; the forgetting factor λ.
    """

    decay: Floats
    bias: Floats
    misadjustment: Floats
    forgetting: Floats


@dataclass(frozen=True)
class Dynamics:
    """The mean behavior of a filter, for the `model` theory: w += amplitude(t) · gain(‖u‖²) · f(e) · u*.

    Attributes:
        gain: [filter, point], at `InputStatistics.energies`; or [filter, 1] if it is constant.
        amplitude: [filter, bin]; or a number if it is constant.
        is_cubic: Whether f(e) = e |e|². Otherwise f(e) = e.
        least_squares: The closed form of a least-squares rule. The other attributes then describe only the component
            of its update along u*.
    """

    gain: Floats
    amplitude: Floats | float = 1.0
    is_cubic: bool = False
    least_squares: LeastSquaresDynamics | None = None


class Rule:
    """An update of the weights `w` from the regressor `u` and the error `e`, written in scalar Python.

    The output is y = Σ w[k] u[k], and `e` is the desired signal minus y, before the update. One definition is
    compiled for filters and mixtures, for real and complex data, and for every backend. A rule is never instantiated,
    so its functions take no `self`. It defines exactly one of `gain` and `update`:

        gain(e, energy, *keys)
            Returns the g of the update w += g u*, where `energy` is ‖u‖².

        update(w, u, e, state, *keys)
            Modifies `w` and `state` in place, in any way. `u` is read-only.

    In a mixture, `u` is the combiner's regressor and `w` holds the adapted weights. Under the affine constraint these
    are u[i] = y_i − y_m and the weights of all members but the last. A rule for mixtures only may instead define

        update(w, u, e, state, outputs, target, *keys)

    where `outputs` holds the members' outputs and `target` is the desired signal.

    `w`, `u`, `state` and `outputs` support only `len` and indexing by a non-negative integer. Many trials run at once,
    so a rule cannot branch on its data: it uses `where(condition, a, b)`. It may branch on a key or an index. It may
    use arithmetic, comparisons, loops over `range`, `abs`, the functions of `mixture.rules` and those of its own file.

    Example:
        ```python
        from mixture.rules import Rule, sign, where

        class Huber(Rule):
            def gain(e, energy, mu, limit=1.0):
                return mu * where(abs(e) < limit, e, limit * sign(e))
        ```

    Attributes:
        keys: One `Key` for each trailing argument of `gain` or `update`, in the same order. A custom rule may omit
            it. Its keys then take their names and defaults from those arguments, and accept any number.
        gain: The function above, or None.
        update: The function above, or None.
        state_rows: `state_rows(size)` or `state_rows(size, *keys)`, where `size` is `len(w)`. It returns the length
            of `state`, the numbers that persist from step to step. The default is 0.
        is_convex: Whether the rule is a convex combination, which receives the affine regressor under any constraint.
        has_energy_eps: Whether the key `eps` is added to ‖u‖², so that its default scales with a recording's power.
        has_leakage: Whether the second key, unless it is 0, shrinks the weights toward 0.
        revision: Increment it when the results of a built-in rule change, to invalidate its stored results.
        revision_min_size: The smallest `len(w)` whose stored results `revision` invalidates.
        step_bound: The largest mean-square stable value of the first key, or NaN if it is unknown. It may be a
            function `step_bound(eigenvalues, is_complex)`, which maps the regressor's eigenvalues [..., size] to the
            bounds [...]. A custom rule has none.
        mixture_gain: The gain matrix G in the theory of mixtures. "step" is μI, where μ is the first key. "inverse" is
            Φ⁻¹, where λ and δ are the first two keys. None, as for every custom rule, means that there is no theory.
        reads_members: Whether `update` takes `outputs` and `target`. The loader sets it for a custom rule.
        digest: The hash of a custom rule's source, which the loader sets; empty for a built-in rule.
        origin: A custom rule's source, file name and class name, which the loader sets.
    """

    keys: ClassVar[tuple[ParameterSpec, ...]]
    gain: ClassVar[Callable[..., Any] | None] = None
    update: ClassVar[Callable[..., None] | None] = None
    state_rows: ClassVar[Callable[..., int]] = staticmethod(lambda size: 0)

    is_convex: ClassVar[bool] = False
    has_energy_eps: ClassVar[bool] = False
    has_leakage: ClassVar[bool] = False
    revision: ClassVar[int] = 0
    revision_min_size: ClassVar[int] = 1

    step_bound: ClassVar[Any] = math.nan
    mixture_gain: ClassVar[Literal["step", "inverse"] | None] = None

    reads_members: ClassVar[bool] = False
    digest: ClassVar[str] = ""
    origin: ClassVar[tuple[str, str, str]]

    @staticmethod
    def start(w: VectorView, state: VectorView, *keys: float) -> None:
        """Initialize `state` before the first step. By default it stays 0.

        Args:
            w: The initial weights.
            state: All zeros; modified in place.
            *keys: The values of the rule's keys.
        """

    @classmethod
    def compute_state_size(cls, size: int, keys: Sequence[float]) -> int:
        """Call `state_rows` with the arguments that it accepts.

        Args:
            size: The number of weights.
            keys: The values of the rule's keys, in order. Any further values are ignored.

        Returns:
            The length of `state`.
        """
        if cls.state_rows.__code__.co_argcount > 1:
            return cls.state_rows(size, *keys[: len(cls.keys)])
        return cls.state_rows(size)

    @staticmethod
    def compute_dynamics(statistics: InputStatistics, keys: Floats) -> Dynamics | None:
        """Describe the mean behavior of a batch of filters, for the `model` theory. A custom rule's is ignored.

        Args:
            statistics: The filters' input.
            keys: [filter, key]; the values of the rule's keys.

        Returns:
            The dynamics, or None if the rule has no theory as a filter.
        """
        return None
