"""How kernels are compiled, and cached on disk."""

import functools
import hashlib
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding as llvm
from numba.extending import register_jitable

from mixture.jit.fingerprint import compute_source_digest

Function = TypeVar("Function", bound=Callable[..., Any])

_compile_lock = threading.RLock()


def synchronized_cache(factory: Function) -> Function:
    """Memoize a kernel factory under a lock. Callers hold raw addresses, so racing threads must get one object.

    Args:
        factory: A function of hashable positional arguments.

    Returns:
        The memoized function.
    """
    cached_factory = functools.cache(factory)

    @functools.wraps(factory)
    def call_under_lock(*arguments: Any) -> Any:
        with _compile_lock:
            return cached_factory(*arguments)

    return cast(Function, call_under_lock)


def jit_inline(function: Function, **options: Any) -> Function:
    """Make a function callable from kernels, which inline it. It may not allocate, so it needs no reference counts.

    Args:
        function: Python that Numba can compile.
        **options: Further Numba options.

    Returns:
        `function` itself, which Python can still call.
    """
    register_jitable(error_model="numpy", forceinline=True, _nrt=False, **options)(function)
    return function


def jit_function(function: Function) -> Function:
    """Make a function callable from kernels, without forcing them to inline it. It may allocate.

    Args:
        function: Python that Numba can compile, long enough that a call costs nothing.

    Returns:
        `function` itself, which Python can still call.
    """
    register_jitable(error_model="numpy")(function)
    return function


def compile_kernel(function: Callable[..., Any], *variant: object, allocates: bool = False, **options: Any) -> Any:
    """Compile a function that Python calls. It releases the GIL.

    Args:
        function: The kernel.
        *variant: Values that identify its closure in the disk cache.
        allocates: Whether it creates arrays.
        **options: Further Numba options.

    Returns:
        A dispatcher, which compiles on the first call.
    """
    options |= {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return numba.njit(_nrt=allocates, **options)(set_cache_name(function, *variant))


def compile_cfunc(function: Callable[..., None], *variant: object) -> Any:
    """Compile a function of integers that other kernels call with `call_cfunc`.

    Args:
        function: The kernel. It returns nothing.
        *variant: Values that identify its closure in the disk cache.

    Returns:
        The compiled function, with its `address`.
    """
    signature = numba.void(*[numba.intp] * function.__code__.co_argcount)
    options = {"cache": True, "error_model": "numpy", "forceinline": True, "_nrt": False}
    return numba.cfunc(signature, **options)(set_cache_name(function, *variant))


def set_cache_name(function: Callable[..., Any], *variant: object) -> Callable[..., Any]:
    """Rename a function after its variant, the source and the CPU, since Numba names its cache files after it.

    Args:
        function: It is renamed in place.
        *variant: Values that identify its closure.

    Returns:
        `function`.
    """
    function.__qualname__ = "_".join(map(str, (function.__name__, *variant, _compute_cache_digest())))
    return function


@functools.cache
def _compute_cache_digest() -> str:
    """Digest the source, the target CPU and whether bounds are checked.

    Numba does not notice an edit to a function's callees. It also lists every CPU's machine code in one index file,
    without a lock, so two kinds of machine could record the same data file for different code.
    """
    # The host counts even under an override, because the SIMD width follows the host's features.
    host = (llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
    config = numba.config
    overrides = (config.CPU_NAME, config.CPU_FEATURES, bool(config.ENABLE_AVX), bool(config.BOUNDSCHECK))
    return hashlib.sha256(f"{compute_source_digest()} {host} {overrides}".encode()).hexdigest()[:16]
