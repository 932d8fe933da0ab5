"""Gaussian noise."""

from mixture.signals.noise.base import Noise


class GaussianNoise(Noise):
    """The backend's normals, unchanged."""

    name = "gaussian"
    real_cumulants = (0.0, 0.0)
    word_count = 0

    @staticmethod
    def make_sample_generator() -> None:
        """Return `None`: the normals need no transformation."""
        return
