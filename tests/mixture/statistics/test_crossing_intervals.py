"""The confidence interval of the point at which a probability crosses a level."""

import numpy as np
from scipy import stats

from mixture.statistics import crossings


def test_crossing_interval_covers_the_true_crossing_at_its_nominal_rate():
    probabilities = stats.norm.cdf(np.linspace(-5, 1, 257))
    uniforms = np.random.default_rng(0).random((400, 1, 1000))

    def count_events(mask, trial_count):
        return (uniforms[..., :trial_count] < probabilities[:, None]).sum(-1)[mask]

    event_counts, trial_counts = crossings.search_crossings(count_events, 400, 257, 0.01, 1000)
    true_crossing = np.interp(0.01, probabilities, np.arange(257))
    is_covered = []
    for events, trials in zip(event_counts, trial_counts, strict=True):
        (crossing,) = crossings.find_crossings(events, trials, 0.01)
        is_covered.append(crossing.low <= true_crossing <= crossing.high)
    assert 0.93 < np.mean(is_covered) < 0.99
