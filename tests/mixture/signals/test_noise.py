"""Every noise distribution, against the moments that it declares and against closed forms."""

import numpy as np
import pytest

from mixture.signals.builder import build_signal
from mixture.signals.noise import NOISE_DISTRIBUTIONS
from tests.mixture.signals.studies import make_lms, make_study
from tests.support.signals import run_generator

EXAMPLE_PARAMETER = 0.3
"""The value of each required key. A distribution for which it is invalid needs an entry in `PARAMETERS`."""
PARAMETERS = {}


@pytest.mark.parametrize("field", ["real", "complex"])
@pytest.mark.parametrize("name", NOISE_DISTRIBUTIONS)
def test_noise_samples_in_each_regime_have_the_declared_moments(name, field):
    required_keys = [key.name for key in NOISE_DISTRIBUTIONS[name].keys if key.default is None]
    values = {"system": (1.0,), "noise_variance": 0.05, "noise": name, "field": field}
    values |= dict.fromkeys(required_keys, EXAMPLE_PARAMETER) | PARAMETERS.get(name, {})
    signal = build_signal(values, [{"at": 3000, "noise_variance": 2.0}], 6000)
    regimes = np.split(run_generator(signal, block_count=2).noises, 2)
    for noise, variance, (fourth, sixth) in zip(regimes, signal.noise_variances, signal.noise_cumulants, strict=True):
        power = abs(noise) ** 2 / variance
        expected_moments = [(noise.real, 0), (noise.imag, 0), (power, 1), ((noise[1:] * noise[:-1].conj()).real, 0)]
        if signal.is_complex:
            expected_moments += [(power**2, 2 + fourth), (power**3, 6 + 9 * fourth + sixth)]
            expected_moments += [((noise**2).real, 0), ((noise**2).imag, 0)]
        else:
            expected_moments += [(power**2, 3 + fourth), (power**3, 15 + 15 * fourth + sixth)]
        for samples, expected in expected_moments:
            assert samples.mean() == pytest.approx(expected, abs=4.5 * samples.std() / samples.size**0.5 + 1e-12)


@pytest.mark.parametrize("field", ["real", "complex"])
def test_lmf_steady_state_follows_the_sixth_moment(run_study, field):
    """At a small step its excess error is μ tr Q E|n|⁶ / (2 k σ²). That of LMS is μ tr Q σ² / 2 for any noise."""
    sixth_moments = np.array({"real": [15, 27 / 7, 1, 90], "complex": [6, 81 / 35, 1, 27]}[field])
    slope = {"real": 3, "complex": 2}[field]
    mu = 1e-4
    signal = {"noise": ["gaussian", "uniform", "binary", "laplace"], "noise_variance": 1, "field": field}
    filters = {"lms": make_lms(slope * mu), "lmf": {"rule": "lmf", "mu": mu}}
    cube = run_study(make_study(signal, filters, 300, 40_000, window=400))
    lms = cube["filters/lms"]
    lmf = cube["filters/lmf"]
    np.testing.assert_allclose(lms.emse_final, slope * mu * 7 / 2, rtol=0.08)
    np.testing.assert_allclose(lmf.emse_final, mu * 7 * sixth_moments / (2 * slope), rtol=0.12)
    np.testing.assert_allclose(lmf.emse_final, lmf.emse_theory[:, -1, 0], rtol=0.12)
    assert lmf.emse_final.sel(noise="binary") < 0.3 * lms.emse_final.sel(noise="binary")
