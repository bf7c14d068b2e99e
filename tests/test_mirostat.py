import numpy as np
import pytest

from booster_core import SamplerSetup, Sampling
from booster_defaults.mirostat import Mirostat1, Mirostat2, MirostatOptions

both = pytest.mark.parametrize("kind", [Mirostat1, Mirostat2])


def picker(kind, temperature=None, **options):
    setup = SamplerSetup(
        sampling=Sampling(temperature=temperature),
        options=MirostatOptions(**options),
        prompt=[],
        max_tokens=1000,
        rng=np.random.default_rng(0),
    )
    pick = kind(None).start(setup)
    return lambda logits: pick(np.array(logits, np.float32), [])


def slow_mirostat(version, rows, target, rate):
    """The paper's algorithms, with a full sort. It yields tokens, and is sent the one drawn."""
    limit = 2 * target
    for logits in rows:
        order = np.argsort(-logits)
        p = np.exp(logits[order].astype(float))
        p /= p.sum()
        if version == 2:
            k = max(int((-np.log2(p) <= limit).sum()), 1)
        else:
            t, b = np.log(np.arange(2, 101) / np.arange(1, 100)), np.log(p[:99] / p[1:100])
            s = t @ b / (t @ t)
            k = max(int(((s - 1) * 2**limit / (1 - len(p) ** (1 - s))) ** (1 / s)), 1)
        token = yield order[:k].tolist()
        limit -= rate * (-np.log2(p[order.tolist().index(token)] / p[:k].sum()) - target)
    yield None


@pytest.mark.parametrize(("version", "kind"), [(1, Mirostat1), (2, Mirostat2)])
@pytest.mark.parametrize("target", [2, 4])
def test_it_keeps_what_the_papers_algorithm_keeps(monkeypatch, version, kind, target):
    rng = np.random.default_rng(1)
    rows = [
        rng.permutation(-rng.uniform(0.9, 1.4) * np.log(np.arange(1, 2001))).astype(np.float32)
        for _ in range(200)
    ]
    kept, keep = [], kind._keep
    monkeypatch.setattr(kind, "_keep", lambda *given: kept.append(keep(*given)) or kept[-1])
    pick, reference = picker(kind, entropy=target), slow_mirostat(version, rows, target, 0.1)
    expected = next(reference)
    for logits in rows:
        token = pick(logits)
        assert sorted(kept[-1]) == sorted(expected)
        expected = reference.send(token)


@both
def test_a_higher_target_gives_more_varied_text(kind):
    zipf = -1.1 * np.log(np.arange(1, 5001))
    low, high = (picker(kind, entropy=target) for target in (2, 6))
    assert 4 * len({low(zipf) for _ in range(600)}) < len({high(zipf) for _ in range(600)})


@both
@pytest.mark.parametrize("logits", [[-np.inf, -5, -np.inf], [-np.inf, 0, 0], [-np.inf, 900, -900]])
def test_masked_tokens_stay_masked_however_long_it_runs(kind, logits):
    pick = picker(kind, learning_rate=1)
    assert 0 not in {pick(logits) for _ in range(500)}


@both
def test_temperature_zero_picks_the_best(kind):
    assert picker(kind, temperature=0)([1, 1.01, 1]) == 1
