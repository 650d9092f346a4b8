"""Real pictures and clips through the real networks."""

import pytest

from models.pipeline import Pipeline
from service.media.frames import open_frames
from tests.support.encodings import ENCODINGS, encoded
from tests.support.real import images, on_monitor


def test_one_picture_gives_the_same_findings_in_every_encoding(shared, tmp_path):
    pipeline = Pipeline(device="cpu")
    picture = on_monitor(*images(shared, "polyp", 1), size=(1280, 720))
    files = [encoded(picture, name, tmp_path) for name in ENCODINGS]
    first, *others = pipeline.analyse([open_frames(file).picture(1) for file in files])
    assert first.findings
    for other in others:
        assert (other.status, other.light) == (first.status, first.light)
        assert other.malignancy_probability == pytest.approx(first.malignancy_probability, abs=0.05)
        for found, expected in zip(other.findings, first.findings, strict=True):
            assert found.box == pytest.approx(expected.box, abs=12)
            assert found.typing.nice_type == expected.typing.nice_type
            assert found.typing.p_neoplastic == pytest.approx(expected.typing.p_neoplastic, abs=0.1)
