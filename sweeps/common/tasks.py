"""The unit of work that an executor runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Task:
    """A computation for a worker, and the driver's callbacks for its outcome. At most one callback is called, once.

    Attributes:
        compute: Runs on a worker, possibly more than once. On a cluster, it and its result must be picklable.
        on_success: Runs on the driver, with the result of `compute`.
        on_failure: Runs on the driver if every attempt failed, with a description of the last error.
        estimated_seconds: The expected duration of `compute` on one core, or `math.inf` if it is unknown.
    """

    compute: Callable[[], Any]
    on_success: Callable[[Any], None]
    on_failure: Callable[[str], None]
    estimated_seconds: float
