"""Which variables of a cube are parameters of the signal. This module does not import Numba."""

import re

from mixture.signals.registry import CHANGE_KEYS, SEED_KEY, SIGNAL_KEYS

_CHANGE_PARAMETER_PATTERN = re.compile(r"change\d*_(?P<key>.+)")


def list_signal_parameters() -> tuple[str, ...]:
    """Return the names of the signal's parameters in display order, without those of its changes."""
    return (*SIGNAL_KEYS, SEED_KEY.name)


def is_signal_parameter(name: str) -> bool:
    """Test whether a variable of a cube is a parameter of the signal or of one of its changes.

    Args:
        name: The name of the variable or coordinate.

    Returns:
        True for names such as "snr_db", "change_at" and "change2_gain".
    """
    if match := _CHANGE_PARAMETER_PATTERN.fullmatch(name):
        return match["key"] in CHANGE_KEYS
    return name in list_signal_parameters()
