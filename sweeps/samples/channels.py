"""The result type of every format reader."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Channels:
    """The selected samples of a file, before validation and resampling.

    Attributes:
        values: [sample, channel], with one channel or, with `iq`, I and Q.
        rate: The source rate in Hz, if known.
        is_scaled: Whether full scale is ±1, as in audio.
    """

    values: NDArray[Any]
    rate: float | None
    is_scaled: bool = False
