import cv2
import numpy as np
import pytest
from sqlalchemy import select

from models.findings import FrameResult, Status
from service.media.stored import open_frame
from service.store.studies import load_study
from service.store.tables.findings import KeyFrame
from service.store.tables.studies import Capture, CaptureStatus, Study, StudyState
from service.store.tables.work import Queue
from tests.support.stores import new_store
from tests.support.studies import (
    SIZE,
    ScriptedPipeline,
    captures,
    finding,
    receive,
    seen,
    study_id,
    work,
)
from tests.support.video import encode_video, multiframe, video_capture, wrap_video
from workers.steps import clip, registry


class Spotter(ScriptedPipeline):
    """Takes a white square for a polyp, and a black frame for blank."""

    batch_size = 2

    def __init__(self):
        super().__init__()
        self.sampled = 0

    def analyse(self, pictures, *, malignancy=True):
        self.sampled += len(pictures) * (not malignancy)
        return [self._look(picture.rgb(), 0.02 if malignancy else None) for picture in pictures]

    def _look(self, pixels, malignancy):
        if pixels.max() < 20:
            return FrameResult(Status.SKIPPED, "it is blank")
        box = square(pixels)
        return seen(*([finding(box=box)] if box[2] else []), malignancy=malignancy)


def square(pixels):
    return cv2.boundingRect((pixels[..., 1] > 200).astype(np.uint8))


def scene(x=None):
    picture = np.full((SIZE[1], SIZE[0], 3), (180, 90, 70), np.uint8)
    if x is not None:
        picture[120:200, x : x + 80] = 255
    return picture


# A polyp drifts through frames 26 to 75, and frame 101, which is sampled, has a flicker.
PICTURES = [
    scene(4 * n + 60 if 26 <= n <= 75 else 500 if n == 101 else None) for n in range(1, 126)
]


@pytest.fixture
def site(tmp_path):
    store = new_store(tmp_path / "site", quiet_seconds=0)
    yield store
    store.close()


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "clip.dcm"
    return video_capture(path, PICTURES), path.read_bytes()


def loaded(store, header):
    with store.read() as session:
        return load_study(session, study_id(store, header))


def assert_one_polyp(store, header):
    study = loaded(store, header)
    [capture] = study.captures
    assert (capture.status, study.lesion_count) == (CaptureStatus.ANALYSED, 1)
    [shown] = [frame for frame in capture.frames if frame.findings and frame.number == 71]
    assert shown.seconds == pytest.approx(70 / 25)
    assert {f.track for frame in capture.frames for f in frame.findings} == {1}
    assert all(frame.malignancy_probability == 0.02 for frame in capture.frames)
    assert not next(frame for frame in capture.frames if frame.number == 101).findings
    # The picture that a report draws on is the one in which the finding was made.
    assert list(square(open_frame(store, capture.id, 71).rgb())) == shown.findings[0].box
    with store.read() as session:
        kept = session.scalars(select(KeyFrame.number).order_by(KeyFrame.number)).all()
    assert kept == [frame.number for frame in capture.frames]


def test_one_polyp_is_one_lesion_and_a_flicker_is_none(site, recording):
    receive(site, recording[1])
    work(site, pipeline=Spotter())
    assert_one_polyp(site, recording[0])
    assert loaded(site, recording[0]).state is StudyState.REPORTED


def test_a_cine_is_tracked_like_video(site):
    dataset = multiframe(PICTURES, FrameTime=40)
    receive(site, dataset)
    work(site, pipeline=Spotter())
    assert_one_polyp(site, dataset)


def test_a_clip_goes_on_in_another_process_from_where_it_stopped(any_store, recording, monkeypatch):
    monkeypatch.setattr(clip, "SLICE_SECONDS", 0)
    monkeypatch.setattr(clip, "_CATCH_UP_FRAMES", 10)
    receive(any_store, recording[1])
    pipeline = Spotter()
    for _ in range(6):
        registry.work_once(any_store, Queue.ANALYSIS, "first", pipeline)
    assert 0 < pipeline.sampled < 25
    clip._reader.cache_clear()
    work(any_store, pipeline=pipeline)
    assert pipeline.sampled == 25
    [capture] = loaded(any_store, recording[0]).captures
    assert {f.track for frame in capture.frames for f in frame.findings} == {1}
    assert 71 in [frame.number for frame in capture.frames if frame.findings]


def test_a_still_gets_its_turn_in_the_middle_of_a_clip(site, recording, monkeypatch):
    monkeypatch.setattr(clip, "SLICE_SECONDS", 0)
    receive(site, recording[1])
    registry.work_once(site, Queue.ANALYSIS, "test", Spotter())
    receive(site, *captures(1))
    registry.work_once(site, Queue.ANALYSIS, "test", Spotter())
    with site.read() as session:
        statuses = session.scalars(select(Capture.status).order_by(Capture.id)).all()
    assert statuses == [CaptureStatus.PENDING, CaptureStatus.ANALYSED]


def outcome(store, path, header):
    receive(store, path.read_bytes())
    work(store, pipeline=Spotter())
    study = loaded(store, header)
    assert study.state is StudyState.REPORTED
    return study, study.captures[0]


def test_a_clip_with_no_finding_is_still_scored(site, tmp_path):
    study, capture = outcome(site, tmp_path / "a", video_capture(tmp_path / "a", [scene()] * 60))
    assert (capture.status, study.lesion_count) == (CaptureStatus.ANALYSED, 0)
    assert study.malignancy_score is not None


def test_a_clip_of_one_frame_keeps_its_finding(site, tmp_path):
    study, _ = outcome(site, tmp_path / "a", video_capture(tmp_path / "a", [scene(300)]))
    assert study.lesion_count == 1


def test_a_video_as_slow_as_a_slide_show_keeps_what_one_frame_shows(site, tmp_path):
    slides = [scene(), scene(300), scene(), scene()]
    study, _ = outcome(site, tmp_path / "a", video_capture(tmp_path / "a", slides, FrameTime=2000))
    assert study.lesion_count == 1


def test_a_frame_time_given_in_seconds_is_not_believed(site, tmp_path):
    header = video_capture(tmp_path / "a", PICTURES, FrameTime=0.04)
    outcome(site, tmp_path / "a", header)
    assert_one_polyp(site, header)


def test_outlines_are_in_the_streams_own_size_whatever_the_header_says(site, tmp_path):
    header = video_capture(tmp_path / "a", [scene(500)] * 3, Columns=320, Rows=180)
    study, _ = outcome(site, tmp_path / "a", header)
    with site.read() as session:
        [source] = session.get(Study, study.id).reports[0].wording["sources"]
    assert (source["width"], source["height"]) == SIZE


def test_a_blank_clip_is_skipped_with_its_reason(site, tmp_path):
    _, capture = outcome(site, tmp_path / "a", video_capture(tmp_path / "a", [0 * scene()] * 30))
    assert (capture.status, capture.reason) == (CaptureStatus.SKIPPED, "it is blank")


def test_a_clip_that_ends_early_fails_but_shows_what_it_had(site, tmp_path):
    encode_video(tmp_path / "stream", PICTURES[:80], container="mpegts")
    header = wrap_video(tmp_path / "stream", tmp_path / "a", 125, SIZE)
    study, capture = outcome(site, tmp_path / "a", header)
    assert (capture.status, study.lesion_count) == (CaptureStatus.FAILED, 1)
    assert "only 80 of its 125 frames" in capture.reason


def test_a_clip_that_cant_be_opened_fails_with_its_reason(site, tmp_path):
    (tmp_path / "stream").write_bytes(b"no video" * 1000)
    header = wrap_video(tmp_path / "stream", tmp_path / "a", 125, SIZE)
    _, capture = outcome(site, tmp_path / "a", header)
    assert capture.status is CaptureStatus.FAILED
    assert "video is damaged" in capture.reason
