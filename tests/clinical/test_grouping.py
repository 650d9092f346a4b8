import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from models.findings import Light
from service.clinical.grouping import Sighting, doubts, group
from service.clinical.terms import Site

A, B, C = np.eye(3, dtype=np.float32)
SAME, OTHER = 0.8, 0.5


def sightings(*looks, gap=10):
    return [Sighting(None, n, gap and n * gap, Light.WHITE, look) for n, look in enumerate(looks)]


def doubted(seen):
    numbers = group(seen, SAME, 1)
    grouped = [s._replace(lesion=n) for s, n in zip(seen, numbers, strict=True)]
    return doubts(grouped, set(numbers), SAME, OTHER)


def test_views_that_look_alike_join_across_light():
    first, second, third = sightings(A, B, A)
    assert group([first, second, third._replace(light=Light.ENHANCED)], SAME, 1) == [1, 2, 1]


def test_look_alikes_far_apart_are_two_lesions_in_doubt():
    assert doubted(sightings(A, B, A, gap=600)) == {1: {3}, 2: set(), 3: {1}}


def test_order_stands_in_for_times_that_are_missing_or_all_the_same():
    for gap in (None, 0):
        assert group(sightings(A, B, A, C, C, C, A, gap=gap), SAME, 1) == [1, 2, 1, 3, 3, 3, 4]


def test_two_findings_in_a_frame_are_two_lesions_and_in_no_doubt():
    assert doubted([s._replace(position=0) for s in sightings(A, A)]) == {1: set(), 2: set()}


def test_track_ties_views_that_look_different_and_a_site_parts_those_that_dont():
    assert group([s._replace(track=(1, 7)) for s in sightings(A, B)], SAME, 1) == [1, 1]
    first, second = sightings(A, A)
    apart = [first._replace(site=Site.RECTUM), second._replace(site=Site.CAECUM)]
    assert group(apart, SAME, 1) == [1, 2]


@given(st.lists(st.sampled_from([A, B, C, None]), min_size=1, max_size=12), st.data())
def test_later_findings_never_renumber_earlier_ones(looks, data):
    seen = sightings(*looks)
    early = sorted(data.draw(st.sets(st.integers(0, len(seen) - 1))))
    numbers = dict(zip(early, group([seen[i] for i in early], SAME, 1), strict=True))
    seen = [s._replace(lesion=numbers.get(i)) for i, s in enumerate(seen)]
    final = group(seen, SAME, max(numbers.values(), default=0) + 1)
    assert all(final[i] == number for i, number in numbers.items())
    assert set(final) == set(range(1, max(final) + 1))
