"""The two papers' own tables are the known answers."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from models import metrics
from models.findings import ModelSet, patient_score
from models.metrics import Confusion


def rates(table):
    return {name: k / n for name, (k, n) in table.proportions().items()}


@pytest.mark.parametrize(
    ("k", "n", "interval"),
    [(843, 900, (0.919, 0.952)), (859, 900, (0.939, 0.967)), (1712, 1800, (0.940, 0.961))],
)
def test_intervals_match_hsu(k, n, interval):
    assert metrics.clopper_pearson(k, n) == pytest.approx(interval, abs=5e-4)


def test_intervals_reach_the_ends():
    assert metrics.clopper_pearson(0, 0) == (0, 1)
    assert metrics.clopper_pearson(10, 10) == pytest.approx((0.025**0.1, 1))


def test_mcnemar_matches_hsu():
    assert metrics.mcnemar(16, 0) == pytest.approx(3.05e-5, rel=0.01)
    assert metrics.mcnemar(0, 3) == pytest.approx(0.25)
    assert metrics.mcnemar(4, 4) == metrics.mcnemar(0, 0) == 1


def test_classification_matches_hsu():
    table = Confusion(tp=118, fn=6, fp=25, tn=31)
    found = [rates(table)[name] for name in ("accuracy", "precision", "sensitivity")]
    assert found == pytest.approx([0.828, 0.825, 0.952], abs=5e-4)
    assert (table.f_score(1), table.f_score(2)) == pytest.approx((0.884, 0.923), abs=5e-4)


@pytest.mark.parametrize(
    ("table", "column", "kappa"),
    [
        (Confusion(tp=132, fn=14, tn=185, fp=32), (0.873, 0.904, 0.853, 0.805, 0.930), 0.742),
        (Confusion(tp=71, fn=19, tn=323, fp=17), (0.916, 0.789, 0.950, 0.807, 0.944), 0.745),
        (Confusion(tp=53, fn=18, tn=1388, fp=11), (0.980, 0.746, 0.992, 0.828, 0.987), 0.775),
    ],
)
def test_patient_level_matches_zhou(table, column, kappa):
    assert list(rates(table).values()) == pytest.approx(column, abs=6e-4)
    assert table.kappa() == pytest.approx(kappa, abs=6e-4)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=30))
def test_areas_agree_with_scikit_learn_even_with_ties(rows):
    labels, scores = zip((True, 2), (False, 2), *rows, strict=True)
    assert metrics.roc_auc(labels, scores) == pytest.approx(roc_auc_score(labels, scores))
    expected = average_precision_score(labels, scores)
    assert metrics.average_precision(labels, scores) == pytest.approx(expected)


def test_one_class_has_no_area():
    assert math.isnan(metrics.roc_auc([True, True], [0.1, 0.2]))
    assert math.isnan(metrics.average_precision([False], [0.1]))


def test_repeated_frames_of_few_groups_do_not_narrow_an_interval():
    values = np.repeat([0.0, 1.0] * 3, 50)

    def width(groups):
        low, high = metrics.bootstrap(lambda rows: values[rows].mean(), groups)
        return high - low

    assert width(np.repeat(range(6), 50)) > 4 * width(range(300))


def test_patient_score_dilutes_but_one_frame_still_flags():
    frames = [0.99] + [0.1] * 100
    assert patient_score([0.99]) == pytest.approx(2)
    assert patient_score(frames) == pytest.approx(0.22, abs=0.005)
    models = ModelSet("", "", {"malignant_frame": 0.9, "malignant_score": 1}, demonstration=True)
    assert models.malignancy(frames).flagged
    assert not models.malignancy(frames[1:]).flagged
    assert models.malignancy([]) is None
