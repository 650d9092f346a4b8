"""The shipped weights, through the path that serves."""

import cv2
import numpy as np
import pytest

from colosight.demo import phantom
from models import triage
from models.crops import cut
from models.explain import guided_grad_cam
from models.findings import Box, Light, Status, UnreadableError
from models.pipeline import call
from models.weights import Card, Network
from service.media.images import open_image
from service.media.pictures import ArrayPicture
from tests.support import real

POLYP = phantom.frame(polyps=[phantom.ADENOMA])


def analysed(pipeline, *frames, **options):
    return pipeline.analyse([ArrayPicture(frame) for frame in frames], **options)


class Counted(ArrayPicture):
    def __init__(self, pixels, fails_after=99):
        super().__init__(pixels)
        self.asked, self.fails_after = [], fails_after

    def rgb(self, reduction=1):
        if len(self.asked) >= self.fails_after:
            raise UnreadableError("The file is cut short")
        self.asked.append(reduction)
        return super().rgb(reduction)


@pytest.mark.parametrize("size", [(720, 576), (1920, 1080), (3840, 2160)])
def test_lesion_is_placed_in_the_sources_pixels(pipeline, size):
    (result,) = analysed(pipeline, phantom.frame(polyps=[phantom.ADENOMA], size=size))
    (finding,) = result.findings
    assert result.field == pytest.approx(phantom.field(size), abs=size[1] / 60)
    assert finding.box == pytest.approx(phantom.polyp_box(phantom.ADENOMA, size), abs=size[1] / 14)
    assert cv2.boundingRect(np.array(finding.outline)) == finding.box
    assert np.linalg.norm(finding.appearance) == pytest.approx(1, abs=1e-3)


def test_unreadable_picture_fails_alone_and_order_is_kept(pipeline):
    pictures = [Counted(POLYP), Counted(POLYP, fails_after=0), Counted(phantom.frame())] * 2
    results = pipeline.analyse(pictures)
    said = [(result.status, result.reason, len(result.findings)) for result in results]
    failed = (Status.FAILED, "The file is cut short", 0)
    assert said == [(Status.ANALYSED, None, 1), failed, (Status.ANALYSED, None, 0)] * 2
    assert pipeline.analyse([]) == []


def test_normal_1080p_frame_is_decoded_once_at_half_scale(pipeline):
    picture = Counted(phantom.frame(size=(1920, 1080)))
    pipeline.analyse([picture])
    assert picture.asked == [2]


def test_crcnet_scores_white_light_only_and_only_if_asked(pipeline):
    white, enhanced = analysed(pipeline, POLYP, phantom.frame(enhanced=True))
    (sampled,) = analysed(pipeline, POLYP, malignancy=False)
    assert (white.light, enhanced.light) == (Light.WHITE, Light.ENHANCED)
    assert 0 <= white.malignancy_probability < 1
    assert white.heat_map.shape == (7, 7)
    assert enhanced.malignancy_probability is sampled.malignancy_probability is None
    assert sampled.findings[0].box == white.findings[0].box


def page():
    sheet = np.full((1100, 850, 3), 250, np.uint8)
    for row in range(60, 1050, 24):
        cv2.putText(sheet, "The patient gave consent to the procedure", (50, row), 0, 0.9, (0,) * 3)
    return sheet


def colour_bars():
    bars = [(1, 1, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1)]
    return np.repeat(np.repeat(np.uint8([bars]) * 191, 576, 0), 102, 1)


UNUSABLE = {
    "black": lambda: np.zeros((576, 720, 3), np.uint8),
    "red-out": lambda: phantom.monitor(np.full((9, 9, 3), (200, 70, 50), np.uint8)),
    "blurred": lambda: phantom.monitor(cv2.GaussianBlur(cut(POLYP, phantom.field()), (0, 0), 40)),
    "blue drape": lambda: np.ascontiguousarray(POLYP[..., ::-1]),
    "noise": lambda: np.random.default_rng(0).integers(256, size=(480, 640, 3), dtype=np.uint8),
    "document": page,
    "colour bars": colour_bars,
    "icon": lambda: cv2.resize(POLYP, (48, 32)),
}


@pytest.mark.parametrize("kind", UNUSABLE)
def test_unusable_frame_is_skipped_with_a_reason(pipeline, kind):
    (result,) = analysed(pipeline, UNUSABLE[kind]())
    assert (result.status, result.findings) == (Status.SKIPPED, ())
    assert result.reason
    assert result.malignancy_probability is None


def test_monochrome_lesion_is_shown_but_not_typed(pipeline):
    def gray(frame):
        return cv2.cvtColor(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)

    polyp, normal = analysed(pipeline, gray(POLYP), gray(phantom.frame()))
    assert [finding.typing for finding in polyp.findings] == [None]
    assert (normal.status, normal.reason) == (Status.SKIPPED, triage.COLOURLESS)


@pytest.mark.parametrize(
    ("logits", "nice_3", "reliable", "expected"),
    [
        ((-4, 9), True, True, (False, 1, True)),
        ((-4, 0), False, False, (False, 1, False)),
        ((-1, 0), False, True, (False, 1, False)),
        ((4, 9), False, True, (True, 2, True)),
        ((4, 9), True, True, (True, 3, True)),
    ],
)
def test_call_is_sure_only_past_its_limits_and_names_only_trained_types(
    logits, nice_3, reliable, expected
):
    limits = {"neoplastic": 0.5, "surely_non_neoplastic": 0.1, "surely_neoplastic": 0.9}
    card = Card(Network.CLASSIFIER, "", (1, 1), limits, nice_3=nice_3)
    typing = call(card, np.array(logits), reliable=reliable)
    assert (typing.neoplastic, typing.nice_type, typing.high_confidence) == expected


def test_lesion_under_the_size_floor_is_never_of_high_confidence(pipeline):
    box = phantom.polyp_box(phantom.ADENOMA)
    (near,) = pipeline.type_lesions(ArrayPicture(POLYP), [box], phantom.field())
    (far,) = pipeline.type_lesions(ArrayPicture(POLYP), [box], Box(0, 0, 100_000, 720))
    assert far.p_neoplastic == near.p_neoplastic
    assert (near.high_confidence, far.high_confidence) == (True, False)


def test_guided_grad_cam_lights_up_only_the_field():
    image = guided_grad_cam(ArrayPicture(POLYP)).astype(int)
    coloured = np.ptp(image, axis=2) > 30
    assert image.shape == POLYP.shape
    assert not coloured[:, : phantom.field().x - 10].any()


def test_real_polyps_are_found_and_normal_frames_are_silent_in_any_layout(pipeline, shared):
    paths = real.images(shared, "polyp", 50) + real.images(shared, "normal", 50)
    plain = [bool(r.findings) for r in pipeline.analyse([open_image(path) for path in paths])]
    framed = [bool(analysed(pipeline, real.on_monitor(path))[0].findings) for path in paths[::2]]
    assert sum(plain[:50]) >= 45
    assert sum(plain[50:]) <= 3
    assert sum(a != b for a, b in zip(plain[::2], framed, strict=True)) <= 2
