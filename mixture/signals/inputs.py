"""The inputs: white Gaussian noise, the same through an ARMA filter, or a recording."""

import hashlib
import math
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mixture.signals.component import Component, ScalarFunction
from mixture.signals.keys import Role
from mixture.types import Floats

if TYPE_CHECKING:
    from mixture.signals.spec import Signal

_CORRELATION_CHUNK_LENGTH = 2**18


@dataclass(frozen=True)
class InputFilter:
    """The filter b / a that white noise passes through, in the convention of `scipy.signal.lfilter`.

    Attributes:
        b: The moving-average coefficients.
        a: The autoregressive coefficients.
    """

    b: tuple[float, ...]
    a: tuple[float, ...] = (1.0,)

    @classmethod
    def from_correlation(cls, correlation: float) -> "InputFilter":
        """Make a first-order filter that preserves the variance.

        Args:
            correlation: The correlation of adjacent output samples, in (−1, 1).

        Returns:
            The filter.
        """
        return cls(((1 - correlation**2) ** 0.5,), (1.0, -correlation))

    @cached_property
    def predictors(self) -> Floats:
        """The linear predictors of v, the noise through 1 / a, as [order + 1, order + 1]; NaN if it is unstable.

        Row k weights a new normal and then the k previous samples. The rows below the full order make v stationary
        from its first sample.
        """
        order = len(self.a) - 1
        table = np.zeros((order + 1, order + 1))
        weights = -np.array(self.a[1:]) / self.a[0]
        scale = 1 / abs(self.a[0])
        for k in range(order, 0, -1):  # Levinson's recursion, in reverse.
            table[k, : k + 1] = [scale, *weights]
            reflection = weights[-1]
            error_ratio = 1 - reflection**2 if abs(reflection) < 1 else np.nan
            weights = (weights[:-1] + reflection * weights[-2::-1][: k - 1]) / error_ratio
            scale = scale / np.sqrt(error_ratio)
        table[0, 0] = scale
        return table

    def compute_autocorrelation(self, lags: int) -> NDArray[Any]:
        """Compute the output's autocorrelation for white noise of unit variance.

        Args:
            lags: The number of lags, from 0.

        Returns:
            float [lags]. The array is cached, so do not modify it.
        """
        return _compute_filter_autocorrelation(self, lags)


@lru_cache(maxsize=64)
def _compute_filter_autocorrelation(input_filter: InputFilter, lag_count: int) -> Floats:
    table = input_filter.predictors
    average_order = len(input_filter.b) - 1
    autoregressive = np.zeros(lag_count + average_order)
    autoregressive[0] = table[0, 0] ** 2
    for lag in range(1, len(autoregressive)):
        order = min(lag, len(table) - 1)
        autoregressive[lag] = table[order, 1 : order + 1] @ autoregressive[lag - order : lag][::-1]
    two_sided = np.r_[autoregressive[average_order:0:-1], autoregressive]
    return np.convolve(two_sided, np.correlate(input_filter.b, input_filter.b, "full"), "valid")


@dataclass(frozen=True)
class Recording:
    """Samples that each trial reads cyclically, from a random offset.

    Attributes:
        samples: float or complex [sample].
        digest: A hash of `samples`, by which recordings compare equal.
    """

    samples: NDArray[Any] = field(compare=False, repr=False)
    digest: str

    @classmethod
    def from_samples(cls, samples: NDArray[Any]) -> "Recording":
        """Make a recording and compute its digest.

        Args:
            samples: float or complex [sample].

        Returns:
            The recording, which shares `samples`.
        """
        return cls(samples, hashlib.sha256(samples.dtype.char.encode() + samples.tobytes()).hexdigest()[:24])

    @cached_property
    def power(self) -> float:
        """The mean squared modulus of the samples."""
        return float(np.vdot(self.samples, self.samples).real / len(self.samples))

    def compute_scale(self, variance: float) -> float:
        """Compute the gain that gives the samples a mean power.

        Args:
            variance: The required mean power.

        Returns:
            The factor for the samples.
        """
        return math.sqrt(variance / self.power)

    def compute_autocorrelation(self, lags: int) -> NDArray[Any]:
        """Compute the cyclic autocorrelation E[x(t) x*(t − lag)] at unit power.

        Args:
            lags: The number of lags, from 0.

        Returns:
            float or complex [lags]. The array is cached, so do not modify it.
        """
        return _compute_recording_autocorrelation(self, lags)


@lru_cache(maxsize=8)
def _compute_recording_autocorrelation(recording: Recording, lag_count: int) -> NDArray[Any]:
    from scipy.signal import oaconvolve

    samples = recording.samples
    total = 0j if np.iscomplexobj(samples) else 0.0
    for start in range(0, len(samples), _CORRELATION_CHUNK_LENGTH):
        chunk = samples[start : start + _CORRELATION_CHUNK_LENGTH]
        with_history = samples.take(np.arange(start - lag_count + 1, start + len(chunk)), mode="wrap")
        total = total + oaconvolve(with_history[::-1].conj(), chunk, "valid")
    autocorrelation: NDArray[Any] = np.asarray(total) / (len(samples) * recording.power)
    return autocorrelation


class Input(Component):
    """Transforms an excitation into the input x.

    The backend supplies the excitation, already multiplied by `compute_scale()`: normals, or samples of `recording`.
    Both scalar functions have the signature `(excitation, window, coefficients, sizes) -> None`. `excitation` and
    `window` are views of equal length with the newest sample at index 0. They are the same memory, unless the
    regressor is a delay line and `has_state` is true.
    """

    role = Role.INPUT

    @staticmethod
    def is_selected_by(signal: "Signal") -> bool:
        """Test whether a signal uses this class.

        Args:
            signal: Any signal.

        Returns:
            True if this class can generate the signal's input.
        """
        raise NotImplementedError

    @property
    def recording(self) -> Recording | None:
        """The recording that replaces the normals, if any. It requires a delay line."""
        return None

    @property
    def has_state(self) -> bool:
        """Whether `excitation` is a delay line of its own, in which the scalar functions keep their state."""
        return False

    def compute_scale(self) -> float:
        """Return the factor by which the backend multiplies the excitation."""
        return self.compute_normal_scale(self.signal.input_variance)

    def compute_window_length(self, output_length: int) -> int:
        """Compute the length of the views that the scalar functions need.

        Args:
            output_length: The number of samples of x that are read at each step.

        Returns:
            At least `output_length`.
        """
        return output_length

    @staticmethod
    def make_window_generator() -> ScalarFunction | None:
        """Return the function that fills `window` from a wholly new `excitation`, or `None` if they are equal.

        It generates each independent regressor, and a delay line's contents before the first step.
        """
        return None

    @staticmethod
    def make_sample_generator() -> ScalarFunction | None:
        """Return the function that sets a delay line's `window[0]` from a new `excitation[0]`, or `None` if equal."""
        return None


class WhiteGaussianInput(Input):
    """Independent Gaussian samples of variance `input_variance`."""

    name = "white"

    @staticmethod
    def is_selected_by(signal: "Signal") -> bool:
        """Select white input for a signal without an input model."""
        return signal.input_model is None


class FilteredInput(Input):
    """White Gaussian noise through an `InputFilter`: first through 1 / a, which gives v, and then through b."""

    name = "filtered"

    @staticmethod
    def is_selected_by(signal: "Signal") -> bool:
        """Select this input for a signal with an `InputFilter`."""
        return isinstance(signal.input_model, InputFilter)

    @property
    def _filter(self) -> InputFilter:
        assert isinstance(self.signal.input_model, InputFilter)
        return self.signal.input_model

    @property
    def _moving_average(self) -> tuple[float, ...]:
        """b, or empty if b is a single gain, which is then part of the scale."""
        return self._filter.b if len(self._filter.b) > 1 else ()

    @property
    def has_state(self) -> bool:
        """Whether there is a moving average, which needs the past samples of v."""
        return bool(self._moving_average)

    def compute_scale(self) -> float:
        """Return the normals' scale, which includes b if that is a single gain."""
        if self._moving_average:
            return super().compute_scale()
        return super().compute_scale() * self._filter.b[0]

    def compute_window_length(self, output_length: int) -> int:
        """Add the samples that the moving average and the predictors read to `output_length`."""
        length = output_length + len(self._filter.b) - 1
        if self.signal.delay_line:
            return max(length, len(self._filter.a))
        return length

    def compute_coefficients(self) -> list[float]:
        """Return the predictors in row-major order, followed by the moving average."""
        return [*self._filter.predictors.ravel().tolist(), *self._moving_average]

    def compute_sizes(self) -> tuple[int, ...]:
        """Return the autoregressive order and the length of the moving average."""
        return len(self._filter.a) - 1, len(self._moving_average)

    @staticmethod
    def make_window_generator() -> ScalarFunction:
        """Return the function that makes a stationary window from normals."""
        from mixture.signals.filtering import filter_window

        return filter_window

    @staticmethod
    def make_sample_generator() -> ScalarFunction:
        """Return the function that computes a delay line's newest sample."""
        from mixture.signals.filtering import filter_newest_sample

        return filter_newest_sample


class RecordedInput(Input):
    """A `Recording`, scaled to the mean power `input_variance`."""

    name = "recorded"

    @staticmethod
    def is_selected_by(signal: "Signal") -> bool:
        """Select this input for a signal whose input model is a `Recording`."""
        return isinstance(signal.input_model, Recording)

    @property
    def recording(self) -> Recording:
        """The signal's input model."""
        assert isinstance(self.signal.input_model, Recording)
        return self.signal.input_model

    def compute_scale(self) -> float:
        """Return the gain that gives the recording the mean power `input_variance`."""
        return self.recording.compute_scale(self.signal.input_variance)


INPUTS: tuple[type[Input], ...] = (WhiteGaussianInput, FilteredInput, RecordedInput)
"""A signal uses the first class that it selects."""
