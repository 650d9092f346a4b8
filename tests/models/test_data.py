from collections import Counter

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.data.pixels import located_lesions, read_frame, read_mask
from models.data.reading import folds, read_samples
from models.data.samples import Label, Sample, parse_label
from models.data.truth import Truth
from models.errors import ModelError
from models.findings import Box, Light

CLEAN = """image,x,y,w,h,label,patient,light
a.png,1,2,10,12,adenoma,P1,nbi
a.png,20,20,5,5,hyperplastic,P1,nbi
b.png,,,,,normal,P1,
c.png,,,,,cancer,P2,white
"""


def image(path, pixels=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.full((40, 40, 3), 120, np.uint8) if pixels is None else pixels)


@pytest.fixture
def manifest(tmp_path):
    for name in "abc":
        image(tmp_path / f"{name}.png")

    def read(text):
        (tmp_path / "manifest.csv").write_text(text, "utf-8")
        return read_samples([tmp_path], "Pathology")

    return read


def test_manifest_gathers_an_images_rows(manifest):
    a, b, c = manifest(CLEAN)
    assert [(each.label, each.box) for each in a.lesions] == [
        (Label.NEOPLASTIC, Box(1, 2, 10, 12)),
        (Label.NON_NEOPLASTIC, Box(20, 20, 5, 5)),
    ]
    assert (a.light, a.malignant, b.normal) == (Light.ENHANCED, False, True)
    assert (c.malignant, c.malignancy_origin, c.located) == (True, "pathology", False)
    assert a.group == b.group != c.group


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("\n", "\r\n"),
        "\ufeffOur polyps, 2025\n\n" + CLEAN.replace("P1,\n", "P1,\n,,,\n\n"),
        CLEAN.replace("image", "Image").replace("adenoma", "ADENOMA").replace(",10,", ",10.0,"),
    ],
)
def test_manifest_as_people_save_it_reads_the_same(manifest, saved):
    assert manifest(saved) == manifest(CLEAN)


@pytest.mark.parametrize(
    ("wrong", "right", "message"),
    [
        ("adenomma", "adenoma", "line 2: label is 'adenomma'"),
        ("d.png", "c.png", "line 5: the image .*d.png doesn't exist"),
        ("10,,", "10,12,", "line 2: x, y, w and h"),
        ("uv", "white", "line 5: light is 'uv'"),
        ("file", "image", "no column called 'image'"),
        ("a.png,,", "b.png,,", "both normal and has a lesion"),
    ],
)
def test_bad_manifest_names_the_line_and_the_cause(manifest, wrong, right, message):
    with pytest.raises(ModelError, match=message):
        manifest(CLEAN.replace(right, wrong))


def test_unlabelled_frame_is_not_taken_for_normal(manifest):
    (sample,) = manifest("image,label\na.png,\n")
    assert (sample.whole_frame, sample.malignant) == (False, None)


def test_patient_and_study_join_images_through_others(manifest):
    rows = "image,patient,study_uid,split\na.png,P1,,test\nb.png,P1,1.2,\nc.png,,1.2,\n"
    assert {(sample.group, sample.split) for sample in manifest(rows)} == {("patient P1", "test")}


def test_gastrovisions_download_gives_cancers(tmp_path, caplog):
    for name in ("Colorectal cancer", "Colon polyps", "Cecum", "Esophagitis"):
        image(tmp_path / "Gastrovision" / name / "1.jpg")
    (tmp_path / "Gastrovision" / "Cecum" / "._1.jpg").write_bytes(b"junk from macOS")
    found = {s.image.parent.name: (s.normal, s.malignant) for s in read_samples([tmp_path])}
    assert found == {
        "Cecum": (True, False),
        "Colon polyps": (False, False),
        "Colorectal cancer": (False, True),
    }
    assert "Esophagitis" in caplog.text


def test_subfolders_are_patients_that_no_split_divides(tmp_path):
    for patient in range(40):
        image(tmp_path / "normal" / f"p{patient}" / "1.png")
        image(tmp_path / "NICE-3" / f"p{patient}" / "2.png")
    splits = {(sample.group, sample.split) for sample in read_samples([tmp_path])}
    assert len(splits) == 40
    assert {split for _, split in splits} == {"train", "val", "test"}


@pytest.mark.parametrize("colour", [(1, 1, 1), (255, 255, 255), (0, 0, 255)])
def test_image_and_mask_folders_give_boxes(tmp_path, colour):
    mask = np.zeros((40, 40, 3), np.uint8)
    mask[5:15, 20:30] = colour
    mask[10:15, 25:30] = 0
    image(tmp_path / "images" / "a.jpg")
    image(tmp_path / "masks" / "a.png", mask)
    (sample,) = read_samples([tmp_path])
    assert [each.box for each in located_lesions(sample, 40, 40)] == [Box(20, 5, 10, 10)]
    truth = Truth.of(sample, 40, 40)
    assert (truth.hit_by(Box(20, 5, 4, 4)), truth.hit_by(Box(25, 10, 4, 4))) == ([0], [])
    with pytest.raises(ModelError, match="isn't the size of"):
        read_mask(sample, 50, 40)


def test_missing_mask_broken_image_and_empty_folder_are_named(tmp_path):
    with pytest.raises(ModelError, match="holds no labelled images"):
        read_samples([tmp_path])
    image(tmp_path / "images" / "a.jpg")
    (tmp_path / "masks").mkdir()
    with pytest.raises(ModelError, match=r"a\.jpg has no mask"):
        read_samples([tmp_path])
    (tmp_path / "b.jpg").write_bytes(b"")
    with pytest.raises(ModelError, match=r"b\.jpg can't be decoded"):
        read_frame(Sample(tmp_path / "b.jpg", ""))


def test_serrated_lesion_counts_as_neoplastic():
    assert parse_label("Serrated").neoplastic
    assert parse_label("NICE_1").neoplastic is False


@given(st.lists(st.tuples(st.integers(0, 20), st.booleans())), st.integers(2, 5))
def test_folds_keep_groups_whole_and_share_out_the_rare(rows, count):
    samples = [Sample(None, str(group), malignant=rare) for group, rare in rows]
    dealt = list(zip(samples, folds(samples, count, lambda sample: sample.malignant), strict=True))
    assert len({(s.group, fold) for s, fold in dealt}) == len({s.group for s in samples})
    rare = Counter(fold for _, fold in {(s.group, fold) for s, fold in dealt if s.malignant})
    assert max(rare[f] for f in range(count)) - min(rare[f] for f in range(count)) <= 1
