"""The noise distributions, one in each module. To add one, subclass `Noise` and list the class here."""

from mixture.signals.noise.base import Noise
from mixture.signals.noise.binary import BinaryNoise
from mixture.signals.noise.gaussian import GaussianNoise
from mixture.signals.noise.impulsive import ImpulsiveNoise
from mixture.signals.noise.laplace import LaplaceNoise
from mixture.signals.noise.uniform import UniformNoise

_CLASSES = (GaussianNoise, UniformNoise, BinaryNoise, LaplaceNoise, ImpulsiveNoise)

NOISE_DISTRIBUTIONS: dict[str, type[Noise]] = {distribution.name: distribution for distribution in _CLASSES}
"""The labels that the key `noise` accepts. The first is the default."""
