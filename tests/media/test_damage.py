"""A damaged or oversized file gets a plain reason, and never passes for a picture."""

import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate, generate_frames

from colosight.demo import phantom
from models.findings import UnreadableError
from service.media import container
from service.media.container import read_header
from service.media.frames import open_frames
from service.settings import Limits
from tests.support.encodings import (
    ENCODINGS,
    encoded,
    image_bytes,
    plain,
    save,
    transcode,
    with_stream,
)
from tests.support.video import multiframe

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PICTURE = phantom.frame(1, [phantom.ADENOMA], size=(320, 180))
JPEG = image_bytes(PICTURE, quality=90)
HALF = len(JPEG) // 2
COMPRESSED = [name for name in ENCODINGS if name.startswith(("jpeg", "rle"))]


def reason(path, limits=None):
    with pytest.raises(UnreadableError) as refusal:
        open_frames(path, limits).picture(1).rgb(2)
    return str(refusal.value)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encodings")
    return {name: encoded(PICTURE, name, folder) for name in ENCODINGS}


@pytest.fixture
def little_memory():
    tracemalloc.start()
    yield
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50 << 20


@pytest.mark.parametrize("name", ENCODINGS)
@pytest.mark.parametrize("share", [0.02, 0.5, 0.98])
def test_a_truncated_file_is_unreadable(files, tmp_path, name, share):
    content = files[name].read_bytes()
    (tmp_path / "a").write_bytes(content[: max(200, int(len(content) * share))])
    assert "cut short" in reason(tmp_path / "a")


@pytest.mark.parametrize("name", COMPRESSED)
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
def test_a_truncated_stream_in_a_whole_file_is_unreadable(files, tmp_path, name, ending):
    dataset = dcmread(files[name])
    stream = next(generate_frames(dataset.PixelData, number_of_frames=1))
    dataset.PixelData = encapsulate([stream[: len(stream) * 3 // 4] + ending])
    assert "damaged" in reason(save(dataset, tmp_path / "a"))


@pytest.mark.parametrize(
    "stream",
    [
        JPEG[:HALF] + JPEG[HALF + 1500 :],
        JPEG[:HALF] + bytes(len(JPEG) - HALF),
        JPEG[:HALF] + bytes(500) + JPEG[HALF + 500 :],
        JPEG[:100],
        b"no image at all",
    ],
    ids=["hole", "zeroed tail", "zeroed block", "no scan", "junk"],
)
def test_a_damaged_jpeg_is_unreadable(tmp_path, stream):
    assert "damaged" in reason(save(with_stream(PICTURE, stream), tmp_path / "a"))


@pytest.mark.parametrize(
    "stream",
    [
        JPEG[:-2],
        JPEG + bytes(300),
        JPEG[:-2] + bytes(300) + JPEG[-2:],
        JPEG[:-2] + b"\x2a" * 12 + JPEG[-2:],
        JPEG[:20] + bytes(3) + JPEG[20:],
        JPEG.replace(b"JFIF\x00\x01", b"JFIF\x00\x07"),
        JPEG.replace(b"\x03\x11\x00\x3f\x00", b"\x03\x11\x00\x00\x00"),
    ],
    ids=["no end", "trailer", "zero padding", "other padding", "gap", "version", "spectral range"],
)
def test_harmless_faults_in_a_jpeg_change_nothing(tmp_path, stream):
    assert stream != JPEG
    sound, faulty = (
        open_frames(save(with_stream(PICTURE, each), tmp_path / "a")).picture(1).rgb()
        for each in (JPEG, stream)
    )
    assert np.array_equal(sound, faulty)


def test_deep_jpeg_that_is_damaged_or_lossy_is_unreadable(tmp_path):
    deep = (PICTURE.astype("<u2") << 4).tobytes()
    dataset = plain(PICTURE, BitsAllocated=16, BitsStored=12, HighBit=11, PixelData=deep)
    dataset["PixelData"].VR = "OW"
    source = save(dataset, tmp_path / "a")
    assert "12 bits isn't supported" in reason(
        transcode(source, tmp_path / "b", "dcmcjpeg", "+ee", "+bt")
    )
    dataset = dcmread(transcode(source, tmp_path / "b", "dcmcjpeg", "+e1"))
    stream = next(generate_frames(dataset.PixelData))
    dataset.PixelData = encapsulate([stream[: len(stream) // 2] + b"\xff\xd9"])
    assert "damaged" in reason(save(dataset, tmp_path / "c"))


def test_a_header_that_claims_60000_pixels_square_is_refused(tmp_path, little_memory):
    for make in (plain, phantom.capture):
        path = save(make(PICTURE, Rows=60000, Columns=60000), tmp_path / "a")
        assert "60,000 × 60,000 pixels, more than the limit" in reason(path)


@pytest.mark.parametrize("name", ["jpeg", "jpeg-lossless", "jpeg-ls", "jpeg-2000"])
def test_a_stream_that_is_larger_than_its_header_is_refused(files, tmp_path, name, little_memory):
    form, size = (">LL", (320, 180)) if name == "jpeg-2000" else (">HH", (180, 320))
    dataset = dcmread(files[name])
    huge = struct.pack(form, 60000, 60000)
    dataset.PixelData = dataset.PixelData.replace(struct.pack(form, *size), huge, 1)
    assert "image data has 60,000 × 60,000" in reason(save(dataset, tmp_path / "a"))


def test_image_files_are_held_to_the_limit(tmp_path, little_memory):
    huge = struct.pack(">HH", 60000, 60000)
    (tmp_path / "a").write_bytes(JPEG.replace(struct.pack(">HH", 180, 320), huge, 1))
    assert "limits.pixels" in reason(tmp_path / "a")
    (tmp_path / "b").write_bytes(image_bytes(PICTURE, "PNG"))
    assert "limits.pixels" in reason(tmp_path / "b", Limits(pixels=1000))


def test_frames_that_arent_there_are_noticed(tmp_path, little_memory):
    assert "2 of its 3 frames" in reason(
        save(multiframe([PICTURE] * 2, NumberOfFrames=3), tmp_path / "a")
    )
    assert "cut short" in reason(save(plain(PICTURE, NumberOfFrames=400_000), tmp_path / "b"))
    assert "limits.frames" in reason(save(plain(PICTURE, NumberOfFrames=2**30), tmp_path / "c"))


def test_a_deflated_file_cant_inflate_without_bound(tmp_path, little_memory):
    dataset = phantom.capture(PICTURE, syntax=uid.DeflatedExplicitVRLittleEndian)
    content = phantom.encode(dataset)
    deflater = zlib.compressobj(1, wbits=-15)
    megabyte = deflater.compress(bytes(1 << 20)) + deflater.flush(zlib.Z_FULL_FLUSH)
    (tmp_path / "a").write_bytes(
        content[: 144 + int.from_bytes(content[140:144], "little")] + megabyte * 4000
    )
    assert "inflates to over 256 MiB" in reason(tmp_path / "a")


@pytest.mark.parametrize("kept", [0, 132, 400])
def test_a_header_that_runs_into_zeros_is_refused_at_once(tmp_path, kept):
    with (tmp_path / "a").open("wb") as file:
        file.write(phantom.encode(plain(PICTURE))[:kept])
        file.truncate(1 << 30)
    with pytest.raises(UnreadableError, match="header is damaged"):
        read_header(tmp_path / "a")


def test_a_header_of_endless_elements_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "_MOST_HEADER_READS", 10_000)
    header = phantom.encode(plain(PICTURE, PixelData=None))
    (tmp_path / "a").write_bytes(header + b"\x41\x00\x10\x00LO\0\0" * 20_000)
    assert reason(tmp_path / "a") == "The DICOM header is too large"


def test_other_files_say_what_they_lack(tmp_path):
    assert reason(tmp_path / "a") == "The file is missing"
    (tmp_path / "a").write_text("A shopping list")
    assert "isn't DICOM, an image or a video" in reason(tmp_path / "a")
    assert "no pixel data" in reason(save(plain(PICTURE, PixelData=None), tmp_path / "b"))
    assert "HSV" in reason(save(plain(PICTURE, PhotometricInterpretation="HSV"), tmp_path / "c"))


@settings(max_examples=300)
@given(st.sampled_from(list(ENCODINGS)), st.integers(132, 1600), st.binary(min_size=1, max_size=4))
def test_any_change_gives_a_whole_picture_or_a_reason(files, name, position, noise):
    content, path = files[name].read_bytes(), files[name].with_suffix(".changed")
    path.write_bytes(content[:position] + noise + content[position + len(noise) :])
    try:
        picture = open_frames(path).picture(1)
        assert picture.rgb().shape == (picture.height, picture.width, 3)
    except UnreadableError as error:
        message = str(error)
    else:
        return
    assert message.startswith(("The ", "Only ", "Lossy "))
