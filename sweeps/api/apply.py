"""`sweeps.apply`."""

import xarray as xr

from sweeps.cube.reader import load_if_small, read_cube
from sweeps.engine.recorded_run import resolve_recorded_output_directory, run_on_recording
from sweeps.engine.signal_pair import SampleSource, read_signal_pair
from sweeps.execution.connection import Resources
from sweeps.storage.paths import Location
from sweeps.study.document import Overrides, StudySource, load_raw_study


def apply(
    study: StudySource,
    input: SampleSource,
    desired: SampleSource,
    out: Location | None = None,
    *,
    rate: float | None = None,
    settings: Overrides = (),
    workers: int | None = None,
    progress: bool | None = None,
    trust_rules: bool = False,
) -> xr.DataTree:
    """Run every filter and mixture of a study once on a recorded input and desired signal.

    The study needs no `trials`, `steps` or `[signal]`. They are ignored, except that a filter without `taps` takes the
    length of the study's system. If the signals' lengths differ by at most 5%, the longer one is truncated.

    Args:
        study: A study file's path, a bundled name such as "echo", a dict or a `Study`.
        input: The input signal: an array [sample], a file's path, or a table such as `{"file": "x.wav", "channel": 0}`.
        desired: The desired signal, in any of the same forms.
        out: The output directory or s3:// prefix; by default `results/<study name>-<desired file's stem>`. If the study
            has no axes, each error signal is also written there.
        rate: The sample rate in Hz, for signals that state none.
        settings: Changes to the study: a dict such as `{"filters.fast.mu": 0.1}`, or strings as for `--set`.
        workers: The number of threads; by default one for each core.
        progress: Whether to show progress bars; by default, only in terminals and notebooks. Unless it is True, a
            truncated signal and a filter that increases the signal's power each cause a warning.
        trust_rules: Whether Python source that is embedded in a stored study may run.

    Returns:
        The cube, with `mse` and `erle` over time for each filter and mixture.

    Raises:
        InputError: The study, a signal or an argument is invalid, or another run is writing to `out`.
        SweepsError: A task failed on every attempt.

    Example:
        >>> study = {"filters": {"echo": {"rule": "nlms", "taps": 256, "mu": [0.1, 0.5]}}}
        >>> sweeps.apply(study, "far.wav", "mic.wav")["filters/echo"].erle_final
    """
    raw_study = load_raw_study(study, settings, trust_rules=trust_rules)
    pair = read_signal_pair(input, desired, rate)
    output_directory = resolve_recorded_output_directory(raw_study.name, pair.desired_name, out)
    cube = run_on_recording(raw_study, pair, output_directory, Resources(None, workers), progress)
    return load_if_small(read_cube(cube, output_directory))
