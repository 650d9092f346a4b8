"""Real pictures and clips through the real networks."""

from contextlib import closing

import pytest

from benchmarks.parity import overlap
from models.pipeline import Pipeline
from service.media.frames import open_frames
from service.store.studies import load_study
from service.store.tables.studies import CaptureStatus
from tests.support.encodings import ENCODINGS, encoded
from tests.support.real import images, on_monitor
from tests.support.stores import new_store
from tests.support.studies import receive, study_id, work
from tests.support.video import encode_video, wrap_video


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline(device="cpu")


def test_one_picture_gives_the_same_findings_in_every_encoding(shared, tmp_path, pipeline):
    picture = on_monitor(*images(shared, "polyp", 1), size=(1280, 720))
    files = [encoded(picture, name, tmp_path) for name in ENCODINGS]
    first, *others = pipeline.analyse([open_frames(file).picture(1) for file in files])
    assert first.findings
    for other in others:
        assert (other.status, other.light) == (first.status, first.light)
        assert other.malignancy_probability == pytest.approx(first.malignancy_probability, abs=0.05)
        for found, expected in zip(other.findings, first.findings, strict=True):
            # Lossy coding moves the faint edge of this lesion by a tenth of its width.
            assert overlap(found.box, expected.box) > 0.85
            assert found.typing.nice_type == expected.typing.nice_type
            assert found.typing.p_neoplastic == pytest.approx(expected.typing.p_neoplastic, abs=0.1)


@pytest.mark.parametrize("name", ["adenoma_6", "hyperplastic_3", "hyperplastic_6", "serrated_3"])
def test_a_real_clip_of_one_polyp_gives_one_lesion_or_few(shared, tmp_path, pipeline, name):
    clip = open_frames(shared / "data" / "videos" / f"{name}-wl.mp4")
    pictures = (clip.picture(number).rgb() for number in range(1, clip.count + 1))
    count = encode_video(tmp_path / "h264", pictures, preset="ultrafast")
    header = wrap_video(tmp_path / "h264", tmp_path / "clip", count, (clip.width, clip.height))
    with closing(new_store(tmp_path / "site", quiet_seconds=0)) as store:
        receive(store, (tmp_path / "clip").read_bytes())
        work(store, pipeline=pipeline)
        with store.read() as session:
            study = load_study(session, study_id(store, header))
    assert [capture.status for capture in study.captures] == [CaptureStatus.ANALYSED]
    assert study.malignancy_score is not None
    assert 1 <= study.lesion_count <= 3
