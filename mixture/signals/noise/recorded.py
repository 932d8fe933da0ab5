"""Recorded noise."""

from mixture.signals.inputs import Recording
from mixture.signals.noise.base import Noise


class RecordedNoise(Noise):
    """A `Recording`, scaled to the mean power σ². The theory treats it as white and Gaussian."""

    name = "recorded"
    real_cumulants = (0.0, 0.0)
    measures_error = True
    word_count = 0

    @property
    def recording(self) -> Recording:
        """The signal's noise."""
        assert isinstance(self.signal.noise, Recording)
        return self.signal.noise

    def compute_scale(self, variance: float) -> float:
        """Return the gain that gives the recording the mean power `variance`."""
        return self.recording.compute_scale(variance)

    @staticmethod
    def make_sample_generator() -> None:
        """Return `None`: the samples need no transformation."""
        return
