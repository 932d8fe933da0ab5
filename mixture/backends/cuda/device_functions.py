"""Make device functions from the very source that the CPU compiles, with a scalar in place of lanes.

A port is a copy of a function that calls ports of whatever the original calls. Only the instructions below differ.
Numba's simulator runs ports as plain Python.
"""

import dis
import math
import types
from typing import Any

import numpy as np
from numba import config, cuda

from mixture.backends.cuda import words
from mixture.jit.compiler import set_cache_name, synchronized_cache
from mixture.simd import functions, instructions, reduction, scalars

IS_SIMULATED = bool(config.ENABLE_CUDASIM)

# The simulator's threads are slow, and can wait only for a whole block.
WARP_SIZE = 4 if IS_SIMULATED else 32
WARPS_PER_BLOCK = 1 if IS_SIMULATED else 4

_MAX_REGISTERS = 168
"""The most that lets three blocks share a multiprocessor."""

_PORTED_MODULE_PREFIXES = ("mixture.", "sweeps_rule_")
_MATH_FUNCTION_NAMES = ("sqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "tanh", "sin", "cos", "tan")


def _accumulate(sums: Any, index: int, x: Any, active_mask: int) -> None:
    """Add to a thread's own sums. The warp's reduction leaves out the trials that are not active."""
    sums[index] += x.real
    if isinstance(x, complex):
        sums[index + 1] += x.imag


def _where(condition: Any, x: Any, y: Any) -> Any:
    return x if condition & 1 else y  # In Python, ~True is −2.


_REPLACEMENTS: dict[Any, Any] = {
    instructions.cast_float32_to_bits: words.cast_float32_to_bits,
    instructions.cast_bits_to_float32: words.cast_bits_to_float32,
    instructions.convert_int32_to_float32: words.convert_int32_to_float32,
    instructions.convert_to_float64: np.float64,
    instructions.compute_float32_sqrt: np.sqrt if IS_SIMULATED else math.sqrt,
    reduction.accumulate: _accumulate,
}

# A custom rule may apply NumPy's functions to its keys, but a GPU has only those of `math`.
_DEVICE_NUMPY = types.ModuleType("device_numpy")
vars(_DEVICE_NUMPY).update({name: value for name, value in vars(np).items() if not name.startswith("__")})

if IS_SIMULATED:
    _REPLACEMENTS |= scalars.PYTHON_IMPLEMENTATIONS
    _REPLACEMENTS[functions.where] = _where
    # Where compiled code gives inf or NaN, `math` would raise.
    for _name in ("sqrt", "exp", "log", "tanh"):
        _REPLACEMENTS[getattr(functions, _name)] = getattr(np, _name)
        _REPLACEMENTS[getattr(math, _name)] = getattr(np, _name)
else:
    for _name in _MATH_FUNCTION_NAMES:
        _REPLACEMENTS[getattr(np, _name)] = getattr(math, _name)
        setattr(_DEVICE_NUMPY, _name, getattr(math, _name))


class _SimulatedCuda:
    """Stands for the `cuda` module. The simulator would otherwise swap it at each call, while other threads run."""

    def __getattr__(self, name: str) -> Any:
        from numba.cuda.simulator.kernel import _get_kernel_context

        return getattr(_get_kernel_context(), name)


def wait_for_warp() -> None:
    """Synchronize the threads of the calling warp."""
    if IS_SIMULATED:
        cuda.syncthreads()
    else:
        cuda.syncwarp()


def _port_value(value: Any) -> Any:
    if value is np:
        return _DEVICE_NUMPY
    if callable(value):
        value = _REPLACEMENTS.get(value, value)
    if isinstance(value, types.FunctionType) and value.__module__.startswith(_PORTED_MODULE_PREFIXES):
        return _port_function(value)
    return value


def _copy_with_ported_references(function: Any) -> Any:
    names = {step.argval for step in dis.get_instructions(function) if step.opname == "LOAD_GLOBAL"}
    ported = {name: _port_value(function.__globals__[name]) for name in names & function.__globals__.keys()}
    cells = tuple(types.CellType(_port_value(cell.cell_contents)) for cell in function.__closure__ or ())
    return types.FunctionType(function.__code__, function.__globals__ | ported, None, function.__defaults__, cells)


@synchronized_cache
def _port_function(function: Any) -> Any:
    copy = _copy_with_ported_references(function)
    if IS_SIMULATED:
        copy.__globals__["cuda"] = _SimulatedCuda()
        return copy
    from numba.cuda.extending import register_jitable

    return register_jitable(forceinline=True)(copy)


def _enter_kernel(launch: Any) -> None:
    body(launch)  # type: ignore[name-defined]  # noqa: F821


def compile_device_kernel(function: Any, variant: str) -> Any:
    """Port a function and all that it calls, as a CUDA kernel that is cached on disk.

    Args:
        function: The kernel's body, which takes one argument.
        variant: Identifies its closure in the cache.

    Returns:
        The kernel, which compiles on its first launch.
    """
    # The entry point is not a closure, since Numba would key its cache on a pickle that is not reproducible.
    entry = types.FunctionType(_enter_kernel.__code__, globals() | {"body": _port_function(function)})
    if IS_SIMULATED:
        return cuda.jit(set_cache_name(entry, variant))
    from numba.cuda import dispatcher

    # Machines with equal CPUs may have different GPUs, which must not share a cache index either.
    compute_capability = dispatcher.get_current_device().compute_capability
    entry_point = set_cache_name(entry, variant, *compute_capability)
    # `fastmath` also lets single-precision roots and quotients be off by two ulps. Doubles stay exact.
    return cuda.jit(entry_point, cache=True, fastmath={"contract"}, max_registers=_MAX_REGISTERS)
