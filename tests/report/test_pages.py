import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from io import BytesIO

import cv2
import numpy as np
import pypdfium2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from reportlab import rl_config
from reportlab.pdfbase.ttfonts import TTFontFile

from models.findings import Box, FrameResult, Status, UnreadableError
from service.clinical.terms import Site
from service.media.pictures import ArrayPicture
from service.report import lettering, marks
from service.report.canvas import BLACK, WHITE, Canvas
from service.report.content import DEMONSTRATION, DISCLAIMER, Stamp, Tone
from service.report.overlay import GONE
from service.report.page import BODY, BOTTOM, HEIGHT, WIDTH
from service.report.pages import report_pages
from service.report.pdf import render_pdf
from tests.report.test_wording import wordings
from tests.support.reports import NOW, OPEN, STAMP, open_phantom, wording_of
from tests.support.studies import SIZE, finding, seen


@pytest.fixture
def lettered(monkeypatch):
    """Each line of text that is really drawn, after any shortening."""
    lines, tile = [], lettering.tile

    def watched(text, *look):
        lines.append(text)
        return tile(text, *look)

    monkeypatch.setattr(lettering, "tile", watched)
    return lines


def gone(capture_id, number):
    raise UnreadableError("The capture's pixels are no longer kept")


def pdf_text(wording, open_frame=open_phantom):
    document = pypdfium2.PdfDocument(render_pdf(wording, STAMP, open_frame))
    return [" ".join(page.get_textpage().get_text_range().split()) for page in document]


def test_summary_comes_first_then_heat_maps_then_each_lesions_deciding_view():
    wording = wording_of(
        seen(finding(0.6, high=False)), seen(finding(0.95)), seen(malignancy=0.95), seen()
    )
    pages = report_pages(wording, STAMP, open_phantom)
    assert [page.title for page in pages] == [
        "Summary, page 1 of 1",
        "Heat map of capture 3",
        "Lesion 1 in capture 2",
        "Lesion 1 in capture 1",
    ]
    assert {Image.open(BytesIO(page.jpeg)).size for page in pages} == {(WIDTH, HEIGHT)}


def test_summary_alone_tells_the_whole_story(lettered):
    wording = wording_of(
        seen(finding(0.02)),
        FrameResult(Status.SKIPPED, "blurred"),
        places={1: (Site.SIGMOID, 4)},
        offer=OPEN,
        patient_id="STORY-1",
    )
    report_pages(wording.model_copy(update={"frames": ()}), Stamp(2, NOW), open_phantom)
    text, (lesion,) = " ".join(lettered), wording.lesions
    for said in (
        *("Phantom, Synthetic", "ID STORY-1", "Revision 2, replaces 1", DISCLAIMER, DEMONSTRATION),
        *(wording.headline, wording.coverage, *wording.gaps, *wording.notes, lesion.place),
        *(lesion.call.text, lesion.call.detail, lesion.advice.text, lesion.advice.reason),
    ):
        assert said in text


def test_forty_lesions_and_many_gaps_all_reach_the_summary(lettered):
    failures = [FrameResult(Status.FAILED, f"cause {number}") for number in range(30)]
    wording = wording_of(*(seen(finding(look=look)) for look in range(40)), *failures)
    pages = report_pages(wording.model_copy(update={"frames": ()}), STAMP, open_phantom)
    assert f"Page {len(pages)} of {len(pages)}" in lettered
    assert {str(number) for number in range(1, 41)} | set(wording.gaps) <= set(lettered)


@settings(max_examples=25)
@given(wordings)
def test_no_sentence_is_cut_or_runs_off_its_page(wording):
    drawn, text = [], Canvas.text

    def watched(page, words, x, y, style, room, right=False):
        if page.pixels.shape[:2] == (HEIGHT, WIDTH) and y < BOTTOM:
            drawn.append(lettering.width(words, style) <= room and y + style.line_height <= BOTTOM)
        return text(page, words, x, y, style, room, right)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Canvas, "text", watched)
        report_pages(wording, STAMP, open_phantom)
    assert set(drawn) == {True}


def test_view_that_disagrees_shows_the_lesions_call_and_says_so(lettered):
    wording = wording_of(seen(finding(0.95)), seen(finding(0.02)))
    report_pages(wording, STAMP, open_phantom)
    assert "Non-neoplastic appearance" not in lettered
    assert "This view alone: Non-neoplastic appearance." in " ".join(lettered)


def test_frame_that_cannot_be_opened_does_not_stop_the_report(lettered):
    wording = wording_of(seen(finding(0.9), malignancy=0.95))
    assert len(report_pages(wording, STAMP, gone)) == 3
    assert GONE in " ".join(lettered)
    assert GONE in pdf_text(wording, gone)[0]


@pytest.mark.parametrize(
    "box", [(300, 120, 80, 80), (178, 0, 90, 60), (560, 300, 60, 55), (9, 9, 8, 8)]
)
def test_marks_surround_the_lesion_and_cover_none_of_it(box):
    wording = wording_of(seen(finding(box=box)))
    (frame,), lesions = wording.frames, {1: wording.lesions[0]}
    grey = ArrayPicture(np.full((SIZE[1], SIZE[0], 3), 100, np.uint8))
    view = marks.view_of(frame, grey, 800, 644)
    changed = (marks.outlined(view, frame.outlines, frame.outlines[0], lesions) != 100).any(2)
    x, y, width, height = view.box(frame.outlines[0])
    assert not changed[max(y, 5) : y + height, max(x, 5) : x + width].any()
    assert changed[y + height : y + height + 12, x : x + width].any() or changed[y - 12 : y].any()


@pytest.mark.parametrize("size", [(3, 3), (720, 576), (3840, 2160), (2000, 20)])
def test_outline_lands_on_the_lesion_at_any_size(size):
    width, height = size
    box = Box(width // 2, height // 3, max(width // 5, 1), max(height // 4, 1))
    pixels = np.zeros((height, width, 3), np.uint8)
    cv2.rectangle(pixels, box, WHITE, cv2.FILLED)
    result = replace(seen(finding(box=box), malignancy=0.9), field=Box(0, 0, width, height))
    wording = wording_of(result, capture={"width": width, "height": height})
    (frame,) = wording.frames
    view = marks.view_of(frame, ArrayPicture(pixels), 800, 644)
    shown = cv2.boundingRect((view.pixels[..., 0] > 127).astype(np.uint8))
    assert shown == pytest.approx(view.box(frame.outlines[0]), abs=2)
    assert len(report_pages(wording, STAMP, lambda *_: ArrayPicture(pixels))) == 3


def test_heat_map_leaves_the_hot_tissue_as_it_is_and_dims_the_rest():
    field = np.full((200, 200, 3), (200, 120, 90), np.uint8)
    shown = marks.heat_map(field, [[255, 255, 0, 0]] * 4)
    assert (shown[100, 40] == field[100, 40]).all()
    assert (shown[100, 180] < field[100, 180] / 2).all()


def test_each_tone_has_a_shape_of_its_own():
    shapes = set()
    for tone in Tone:
        canvas = Canvas(np.zeros((40, 40, 3), np.uint8))
        canvas.shape(tone, 20, 20, 14, WHITE)
        shapes.add(canvas.pixels.tobytes())
    assert len(shapes) == len(Tone)


@pytest.mark.parametrize(
    "name", ["Buc, Jérôme", "Διονυσιος", "Люксембург", "山田 やまだ ﾔﾏﾀﾞ", "王 小东", "홍 길동"]
)
def test_names_are_drawn_in_their_own_script(name):
    assert lettering.legible(name) == name
    letters = set(name) - set(" ,")
    assert (
        len({lettering.tile(each, BODY, BLACK).tobytes() for each in letters}) >= len(letters) - 1
    )


@pytest.mark.parametrize(("name", "latin"), [("அருண்", "arun"), ("ሰላም", "selam")])
def test_name_that_no_font_covers_is_transliterated(name, latin):
    assert lettering.legible(name).startswith(latin)


def test_right_to_left_name_is_never_drawn_backwards(monkeypatch):
    monkeypatch.setattr(lettering.features, "check_feature", lambda _: False)
    assert lettering.legible("שרון").isascii()


@given(st.text(max_size=30))
def test_any_text_can_be_drawn(text):
    canvas = Canvas(np.zeros((40, 200, 3), np.uint8))
    assert canvas.text(text, 0, 0, BODY, 200) <= 200


def test_long_name_gives_way_to_the_id(lettered):
    wording = wording_of(seen(), patient_name="W" * 64, patient_id="9" * 40)
    report_pages(wording, STAMP, open_phantom)
    assert f"ID {'9' * 40}" in lettered


def test_pdf_says_what_the_other_renderings_say_with_the_patient_on_each_page():
    lesions = [seen(finding(0.02, look=look)) for look in range(6)]
    wording = wording_of(*lesions, FrameResult(Status.FAILED, "<b>odd</b> & cut"))
    pages = pdf_text(wording)
    assert len(pages) > 1
    assert all("Phantom, Synthetic" in page and "ID PHANTOM-1" in page for page in pages)
    criteria = [criterion.reason for criterion in wording.lesions[0].advice.criteria]
    for said in (wording.headline, *wording.gaps, wording.lesions[5].sentence, *criteria):
        assert said in " ".join(pages)


def test_pdfs_made_at_once_are_the_same_as_one_made_alone(monkeypatch):
    def seek_slowly(font, position):
        seek(font, position)
        time.sleep(0.001)

    seek, wording = TTFontFile.seek, wording_of(seen())
    monkeypatch.setattr(rl_config, "invariant", True)
    alone = render_pdf(wording, STAMP, gone)
    monkeypatch.setattr(TTFontFile, "seek", seek_slowly)
    with ThreadPoolExecutor() as pool:
        assert set(pool.map(lambda _: render_pdf(wording, STAMP, gone), range(3))) == {alone}


def test_pdf_is_made_for_a_name_with_no_letter_that_can_be_shown():
    assert "ID PHANTOM-1" in pdf_text(wording_of(patient_name="\U000f0000"))[0]


def test_pdf_shows_a_name_that_its_font_lacks_as_a_picture():
    document = pypdfium2.PdfDocument(render_pdf(wording_of(patient_name="山田^太郎"), STAMP, gone))
    assert any(isinstance(each, pypdfium2.PdfImage) for each in document[0].get_objects())
