"""The Gaussian generator, against the normal distribution and against its definition in Python integers."""

import numpy as np
import pytest
from scipy import stats

from tests.support.signals import generate_normals


@pytest.fixture(scope="module")
def normals():
    return generate_normals(seed=0, trials=512, steps=4096, streams=4)


def test_normals_have_gaussian_moments(normals):
    for power, expected, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96), (6, 15, 10170)]:
        assert abs(np.mean(normals**power) - expected) < 4 * (variance / normals.size) ** 0.5


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("threshold", [1, 2, 3, 4, 4.5, 5])
def test_normals_have_gaussian_tails(normals, threshold, sign):
    exceedance_count = int((sign * normals > threshold).sum())
    assert stats.binomtest(exceedance_count, normals.size, stats.norm.sf(threshold)).pvalue > 1e-4


@pytest.mark.parametrize("step_count", [1, 256])
def test_normals_from_the_first_step_are_gaussian(normals, step_count):
    for pair_element in (0, 1):
        assert stats.kstest(normals[:step_count, :, pair_element::2].ravel(), "norm").pvalue > 1e-3


@pytest.mark.parametrize("transform", [np.positive, np.square])
@pytest.mark.parametrize(("axis", "lag"), [(0, 1), (0, 2), (0, 7), (1, 1), (1, 32), (2, 1), (2, 2)])
def test_normals_across_steps_trials_and_taps_are_uncorrelated(normals, axis, lag, transform):
    values = np.moveaxis(transform(normals[:1024]), axis, 0)
    assert stats.pearsonr(values[lag:].ravel(), values[:-lag].ravel()).pvalue > 1e-4


def test_streams_of_adjacent_seeds_and_trials_are_uncorrelated():
    streams = np.concatenate([generate_normals(seed, 64, 4096, 2).reshape(4096, -1) for seed in range(4)], axis=1)
    correlations = np.corrcoef(streams.T)[np.triu_indices(streams.shape[1], 1)] * 4096**0.5
    assert abs(correlations).max() < 5.8
    assert correlations.std() == pytest.approx(1, abs=0.01)


def compute_splitmix64(word):
    word = (word + 0x9E3779B97F4A7C15) % 2**64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    return word ^ word >> 31


def generate_sfc32_words(seed, trial, stream, count):
    digest = compute_splitmix64(compute_splitmix64(seed) ^ trial) ^ compute_splitmix64(stream)
    state = []
    for _ in range(3):
        digest = compute_splitmix64(digest)
        state.append(digest >> 32)
    a, b, c = state
    words = []
    for counter in range(count):
        word = (a + b + counter) % 2**32
        words.append(word)
        a = b ^ b >> 9
        b = 9 * c % 2**32
        c = ((c << 21 | c >> 11) + word) % 2**32
    return np.array(words, np.uint32)


def test_normals_equal_box_muller_on_sfc32():
    """If this changes, stored accumulators cannot be merged with new ones: increase NUMERICS_VERSION."""
    assert compute_splitmix64(1234567) == 6457827717110365317  # The algorithm's published first output for this seed.
    seed = 5
    trial = 37
    radius_bits, angle_bits = generate_sfc32_words(seed, trial, stream=1, count=2000).reshape(-1, 2).T
    radius = np.sqrt(-2 * np.log((radius_bits >> 1 | 1) / 2**31))
    pairs = radius * np.exp(1j * np.pi * ((angle_bits | 1).view(np.int32) / 2**32 + angle_bits % 2))
    actual = generate_normals(seed, 64, 1000, 2)[:, trial, 2:]
    np.testing.assert_allclose(actual, np.c_[pairs.real, pairs.imag], atol=3e-6)
