"""The two looks, with a detector that reads each logit from the picture's brightness."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models.crops import cut, resize
from models.findings import Box
from models.looks import MOST_PLACES, Scene, detect

FIELD, SIZE = Box(300, 20, 800, 640), (256, 256)


def picture(*spots):
    """Each spot is x, y and a logit. The rest is -8."""
    pixels = np.full((720, 1280, 3), 20, np.uint8)
    for x, y, logit in spots:
        cv2.circle(pixels, (x, y), 40, (100 + 10 * logit,) * 3, cv2.FILLED)
    return pixels


def looked_at(afar, close):
    """The candidates, and the boxes that were looked at closely."""
    asked = []

    def closer(box, size):
        asked.append(box)
        return resize(cut(close, box), size)

    def run(images):
        return [(resize(image, (64, 64))[None, :, :, 0] - np.float32(100)) / 10 for image in images]

    return detect([Scene(FIELD, cut(afar, FIELD), closer)], SIZE, run)[0], asked


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(345, 1055), st.integers(65, 615))
def test_faint_lesion_that_is_plain_from_nearer_is_found_where_it_lies(x, y):
    [found], [window] = looked_at(picture((x, y, -1)), picture((x, y, 9)))
    assert found.logit == pytest.approx(6, abs=0.1)
    assert found.box(FIELD) == pytest.approx((x - 40, y - 40, 80, 80), abs=20)
    assert window[2:] == (400, 320)
    assert 300 <= window.x <= 700
    assert 20 <= window.y <= 340


def test_doubtful_place_that_is_nothing_from_nearer_is_dropped_and_a_sure_neighbour_stays():
    [kept], asked = looked_at(picture((600, 300, 3), (720, 300, 8)), picture())
    assert (kept.logit, len(asked)) == (pytest.approx(8), 1)
    assert kept.box(FIELD).x > 660


def test_clear_frames_cost_one_look_and_busy_ones_a_bounded_number():
    assert looked_at(picture((600, 300, -3)), picture()) == ([], [])
    busy = picture(*[(400 + 120 * n, 300, n - 1) for n in range(6)])
    assert len(looked_at(busy, busy)[1]) == MOST_PLACES
