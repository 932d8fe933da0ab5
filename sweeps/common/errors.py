"""The errors that reach a user as one message, without a traceback."""

import difflib
from collections.abc import Iterable


class SweepsError(Exception):
    """A failure with a known cause."""


class InputError(SweepsError, ValueError):
    """An invalid study, option or path."""


class OutputLockedError(InputError):
    """Another process holds the write lock of an output directory.

    Args:
        output_directory: The locked directory, which the message names.
    """

    def __init__(self, output_directory: object) -> None:
        super().__init__(
            f"{output_directory}: another run is writing to this output directory. "
            "Wait for it, stop it with `sweeps cancel`, or choose another output directory."
        )


class RunCancelledError(SweepsError):
    """The run received a cancellation request."""


class ClusterUnavailableError(SweepsError):
    """The scheduler or every worker is unreachable. The study itself is valid."""


def format_suggestion(unknown_name: object, allowed: Iterable[object]) -> str:
    """Format the advice that follows an error about an unknown name.

    Args:
        unknown_name: The name that was not recognized.
        allowed: The valid names, in display order.

    Returns:
        "Did you mean 'x'? Allowed: x, y.", without the question if no valid name is similar.
    """
    names = [str(name) for name in allowed]
    lowercase_name = str(unknown_name).lower()
    allowed_text = f"Allowed: {', '.join(names) or 'nothing here'}."
    matches = difflib.get_close_matches(lowercase_name, names, cutoff=0.5)
    if not matches:
        return allowed_text
    # Transposed letters are the most likely typing error.
    anagrams = [name for name in matches if sorted(name) == sorted(lowercase_name)]
    return f"Did you mean {(anagrams or matches)[0]!r}? {allowed_text}"
