import numpy as np
import pytest

from marketsim.policy.regions import Among, Span, find_boxes, inside
from marketsim.policy.sobol import estimate_indices, saltelli_design

# Ishigami's function with a = 7 and b = 0.1, and a fourth input that does nothing.
V1, V2, V13 = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * (1 / 18 - 1 / 50)
VARIANCE = V1 + V2 + V13
FIRST, TOTAL = np.array([V1, V2, 0, 0]), np.array([V1 + V13, V2, V13, 0])


def ishigami(size, seed=0):
    x = np.moveaxis(np.pi * (2 * saltelli_design(4, size, seed) - 1), -1, 0)
    return (np.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * np.sin(x[1]) ** 2)[..., None]


@pytest.mark.parametrize("rows", [2048, 1900])
def test_indices_match_ishigamis(rows):
    found = estimate_indices(ishigami(2048)[:rows])
    assert found.first.value == pytest.approx(FIRST / VARIANCE, abs=0.015)
    assert found.total.value == pytest.approx(TOTAL / VARIANCE, abs=0.015)
    assert found.variance == pytest.approx(VARIANCE, rel=0.02)
    assert found.total.high[3] == found.noise.high[0] == 0
    assert found.ahead[0, 1] and found.ahead[1, 2] and not found.ahead[1, 0]


def test_seed_noise_is_kept_out_of_every_inputs_index(monkeypatch):
    monkeypatch.setattr("marketsim.policy.sobol.RESAMPLES", 2)
    clean, rng = ishigami(2048), np.random.default_rng(0)
    found = [
        estimate_indices(clean + rng.normal(0, VARIANCE**0.5, (2048, 6, 2))) for _ in range(25)
    ]
    for part, truth in (("first", FIRST), ("total", TOTAL), ("noise", VARIANCE)):
        mean = np.mean([getattr(indices, part).value for indices in found], axis=0)
        assert mean == pytest.approx(truth / VARIANCE / 2, abs=0.015)


def test_intervals_cover_the_true_indices():
    covered = []
    for seed in range(40):
        found = estimate_indices(ishigami(64, seed), seed)
        for estimate, truth in ((found.first, FIRST), (found.total, TOTAL)):
            covered += list(
                ((estimate.low <= truth / VARIANCE) & (truth / VARIANCE <= estimate.high))[:3]
            )
    assert np.mean(covered) > 0.93


def test_a_small_sample_does_not_rank_close_inputs():
    assert not estimate_indices(ishigami(16)).ahead[:2, :2].any()


def test_a_constant_has_no_variance_to_share():
    found = estimate_indices(np.full((16, 3, 2), 0.1))
    assert found.variance == 0
    assert not np.any([found.first, found.total, found.noise])


def points(size=1500):
    rng = np.random.default_rng(0)
    inputs = {name: rng.random(size) for name in "abc"}
    return inputs | {"kind": rng.choice(["x", "y", "z"], size).astype(object)}


def test_a_rare_region_is_found_without_needless_conditions():
    p = points()
    (box,) = find_boxes(p, 1.0 * ((p["a"] > 0.7) & (p["b"] > 0.2) & (p["b"] < 0.5)))
    assert box.keys() == {"a", "b"}
    assert box["a"] == pytest.approx(Span(0.7, np.inf), abs=0.01)
    assert box["b"] == pytest.approx(Span(0.2, 0.5), abs=0.01)


def test_two_regions_and_an_unordered_input():
    p = points()
    failing = ((p["a"] < 0.3) & (p["kind"] == "y")) | (p["c"] > 0.85)
    boxes = find_boxes(p, 1.0 * failing)
    assert [set(box) for box in boxes] == [{"c"}, {"a", "kind"}]
    assert boxes[1]["kind"] == Among(("y",))
    assert np.mean((inside(boxes[0], p) | inside(boxes[1], p)) == failing) > 0.995


def test_a_region_that_is_most_of_the_space():
    p = points()
    (box,) = find_boxes(p, 1.0 * (p["c"] > 0.1))
    assert box == {"c": pytest.approx(Span(0.1, np.inf), abs=0.01)}


def test_failure_by_pure_chance_has_no_region():
    assert find_boxes(points(), 1.0 * (np.random.default_rng(1).random(1500) < 0.2)) == []
