"""Optional bounds checks on views, enabled like Numba's own by `NUMBA_BOUNDSCHECK=1`.

A failed check raises `IndexError`. Inside a cfunc the exception cannot propagate, so Python reports it through
`sys.unraisablehook`. Without the variable, no instruction is emitted.
"""

from typing import Any

from numba import config
from numba.core.cpu import CPUContext


def emit_bounds_check(context: Any, builder: Any, view: Any, start: Any, count: Any = 1) -> None:
    """Emit a check that the elements `start` … `start + count − 1` lie within a view.

    Args:
        context: Numba's target context. Checks are emitted only for the CPU.
        builder: The LLVM instruction builder.
        view: The LLVM value of a vector view or a scalar view, a pair (pointer, length).
        start: The LLVM value of the first index.
        count: The number of elements, as an LLVM value or a Python integer.
    """
    if not config.BOUNDSCHECK or not isinstance(context, CPUContext):
        return
    if isinstance(count, int):
        count = start.type(count)
    length = builder.extract_value(view, 1)
    is_negative = builder.icmp_signed("<", builder.or_(start, count), start.type(0))
    is_past_end = builder.icmp_signed(">", builder.add(start, count), length)
    with builder.if_then(builder.or_(is_negative, is_past_end), likely=False):
        message = f"view index out of bounds in {context.fndesc.qualname}"
        context.call_conv.return_user_exc(builder, IndexError, (message,))
