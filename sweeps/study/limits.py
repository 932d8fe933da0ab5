"""The documented limits of a study. Those on taps and steps belong to `mixture.signals.keys`."""

import math
from collections.abc import Mapping

from sweeps.common.errors import InputError

MAX_TRIALS = 10**12
MAX_AXIS_VALUES = 10**6
MAX_AXES = 24
MAX_MEMBERS = 64
MAX_CHANGES = 32
MAX_SAMPLES = 2 * 10**8
MAX_FAMILY_SIZE = 4096
MAX_SIGNALS = 10**6
MAX_CELLS = 10**8
MAX_EXPRESSION_CELLS = 10**7
MAX_NUMERATOR_TAPS = 4096
MAX_DENOMINATOR_TAPS = 65
MAX_STUDY_BYTES = 256 * 2**20
"""A stored study embeds its systems, at about 2 MB for 65,536 real taps, so this allows over a hundred of them."""
MAX_NESTING_DEPTH = 32
MAX_EXPRESSION_LENGTH = 500
MAX_EXPRESSION_DEPTH = 100


def build_nesting_error(origin: object) -> InputError:
    """Build the error for arrays or tables that are nested deeper than `MAX_NESTING_DEPTH`.

    Args:
        origin: The file, option or key that the message names.

    Returns:
        The error, for the caller to raise.
    """
    return InputError(f"{origin}: arrays and tables are nested past the limit of {MAX_NESTING_DEPTH} levels.")


def check_cell_count(key_path: str, sizes: Mapping[str, int], limit: int = MAX_CELLS) -> None:
    """Check the number of cells in a product of axes.

    Args:
        key_path: The dotted key that an error names.
        sizes: The length of each axis, by name.
        limit: The maximum number of cells.

    Raises:
        InputError: If the product of `sizes` exceeds `limit`.
    """
    cell_count = math.prod(sizes.values())
    if cell_count > limit:
        factors = " × ".join(f"{size:,} {axis}" for axis, size in sizes.items())
        raise InputError(
            f"{key_path}: {cell_count:,} cells ({factors}) is past the limit of {limit:,}. "
            "Give these axes fewer values, or tie them together with `along`."
        )
