import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from colosight.demo import phantom
from models import triage
from models.crops import cut, resize
from models.field import find_field
from models.findings import Box
from models.outlines import candidates

TISSUE = cut(phantom.frame(), phantom.field())[100:-100, 100:-100]


def screen(size, place, background):
    frame = np.full((size[1], size[0], 3), background, np.uint8)
    cut(frame, place)[:] = cv2.resize(TISSUE, place[2:])
    for row in range(1, 6):
        cv2.putText(frame, "ID 0123", (4, row * size[1] // 12), 0, size[1] / 900, (255,) * 3, 2)
    return frame


@settings(max_examples=25)
@given(
    size=st.sampled_from([(720, 576), (1280, 720), (1920, 1080)]),
    share=st.floats(0.45, 0.95),
    background=st.sampled_from([(0, 0, 0), (16, 16, 16), (60, 60, 60), (10, 30, 110), (255,) * 3]),
)
def test_field_is_found_in_any_layout(size, share, background):
    wide, high = round(size[0] * share * 0.7), round(size[1] * share)
    place = Box(size[0] - wide - 10, (size[1] - high) // 2, wide, high)
    assert find_field(screen(size, place, background)) == pytest.approx(place, abs=size[1] / 70)


def test_earlier_captures_and_a_scope_inset_are_left_out():
    place = Box(500, 40, 740, 640)
    frame = screen((1280, 720), place, (0, 0, 0))
    frame[320:470, 30:230] = cv2.resize(TISSUE, (200, 150))
    frame[520:700, 380:600] = (20, 190, 150)
    assert find_field(frame) == pytest.approx(place, abs=10)


@pytest.mark.parametrize("level", [0, 16, 128, 255])
def test_blank_frame_has_no_field(level):
    assert find_field(np.full((480, 640, 3), level, np.uint8)) is None


@given(st.integers(1, 40), st.integers(1, 40))
def test_tiny_frame_gives_no_field_or_one_inside_it(height, width):
    field = find_field(np.ascontiguousarray(TISSUE[:height, :width]))
    assert field is None or (field.x + field.width <= width and field.y + field.height <= height)


def test_overhanging_box_is_mirrored():
    row = np.arange(4, dtype=np.uint8)[None]
    assert cut(row, Box(-2, 0, 8, 1)).tolist() == [[1, 0, 0, 1, 2, 3, 3, 2]]


def test_shrinking_does_not_alias_fine_stripes():
    stripes = np.tile(np.array([0, 255], np.uint8), (1000, 625))
    assert resize(stripes, (224, 224)).std() < 20


def test_tissue_raises_no_doubt():
    assert triage.triage(TISSUE) is None


def test_poor_frame_is_left_to_the_detector():
    gray = np.dstack([TISSUE[..., 1]] * 3)
    assert triage.triage(gray) == triage.Doubt(triage.COLOURLESS, final=False)


def test_two_lesions_stay_two_and_a_speck_is_none():
    logits = np.full((1, 72, 72), -6, np.float32)
    logits[0, 9:27, 9:18], logits[0, 45:63, 36:63], logits[0, 2, 60] = 3, 6, 0.5
    found = candidates(logits)
    assert [each.logit for each in found] == [6, 3]
    assert found[0].box(Box(100, 0, 720, 720)) == pytest.approx((460, 450, 270, 180), abs=4)
