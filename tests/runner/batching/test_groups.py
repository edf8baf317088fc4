import numpy as np
import pytest

from runner.batching import BatchingConfig, groups


@pytest.mark.parametrize("config", [BatchingConfig(size=16, noise=0), BatchingConfig(tokens=800, noise=0)])
def test_batches_match_in_both_lengths(config):
    rng = np.random.default_rng(0)
    sources, targets = rng.integers(1, 50, (2, 4000))
    offsets = [np.append(0, np.cumsum(lengths)) for lengths in (sources, targets)]
    batches = list(groups.bucketed(groups.Pool(4000, None, offsets), config.size, config.tokens, rng, 0, targets))
    assert sorted(np.concatenate(batches)) == list(range(4000))
    for lengths in (sources, targets):
        assert np.mean([np.ptp(lengths[batch]) for batch in batches]) < 5
    assert config.tokens is None or max((sources + targets)[batch].sum() for batch in batches) <= 800
