import base64
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate, generate_frames

from colosight.demo import phantom
from service.media.compare import same_picture
from service.media.frames import open_frames
from service.media.jpeg import JpegPicture, encode_jpeg, read_stream
from service.media.pictures import ArrayPicture
from service.media.syntaxes import ACCEPTED_SYNTAXES, is_clip
from tests.support.encodings import (
    ENCODINGS,
    LOSSLESS,
    encoded,
    image_bytes,
    plain,
    save,
    transcode,
    with_stream,
)
from tests.support.video import multiframe

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")

PICTURE = phantom.frame(1, [phantom.ADENOMA], size=(321, 181))
BARS = [
    *((255, 0, 0), (255, 128, 128), (0, 255, 0), (128, 255, 128), (0, 0, 255)),
    *((128, 128, 255), (0, 0, 0), (64, 64, 64), (192, 192, 192), (255, 255, 255)),
]
# The reference, and the largest and mean difference from it that the file's publisher allows.
KNOWN_ANSWERS = {
    "SC_rgb_expb": ("SC_rgb", 0, 0),
    "SC_rgb_16bit": ("SC_rgb", 0, 0),
    "SC_rgb_rle_2frame": ("SC_rgb", 0, 0),
    "SC_rgb_gdcm_KY": ("SC_rgb", 0, 0),
    "SC_ybr_full_uncompressed": ("SC_rgb", 6, 0.57),
    "SC_ybr_full_422_uncompressed": ("SC_rgb", 6, 0.57),
    "SC_rgb_dcmtk_+eb+cr": ("SC_rgb", 2, 0.14),
    "SC_rgb_dcmtk_+eb+cy+n1": ("SC_rgb", 77, 2.82),
    "SC_rgb_dcmtk_+eb+cy+np": ("SC_rgb", 77, 2.82),
    "TestPattern_JPEG-Lossless_RGB": ("TestPattern_RGB", 0, 0),
    "TestPattern_JPEG-LS-Lossless": ("TestPattern_RGB", 0, 0),
    "TestPattern_JPEG-Baseline_YBR422": ("TestPattern_RGB", 74, 0.90),
    "TestPattern_Palette": ("TestPattern_RGB", 66, 0.40),
    "TestPattern_Palette_16": ("TestPattern_RGB", 66, 0.40),
    "color-pl": ("color-px", 0, 0),
    "SC_rgb_small_odd_big_endian": ("SC_rgb_small_odd", 0, 0),
    "SC_jpeg_no_color_transform": ("SC_rgb_jpeg_dcmd", 0, 0),
    "SC_rgb_jpeg": ("SC_rgb_jpeg_dcmd", 0, 0),
}
# Red, green and blue bars, by OpenJPH: `ojph_compress -reversible true -num_decomps 1`.
HTJ2K_BARS = base64.b64decode(
    "/0//UQAvQAAAAAAYAAAAEAAAAAAAAAAAAAAAGAAAABAAAAAAAAAAAAADBwEBBwEBBwEB/1AACAACAAAABP9SAAwAAgAB"
    "AQEEBEAB/1wAByBYWFhg/2QAFgABT3BlbkpQSCBWZXIgMC45LjAu/5AACgAAAAABqQAB/5PAC9uAm83NzWZzOg3Dfd+7"
    "1uOx2Ww2m81mc3Oz2ZxOw+HtdrutVo/HZrPZbDabzc3NZnM6DYe32+22Wj0em81ms9lsNjc3m83pNBzebrfbavV4bDab"
    "zWbzAD16wPWX9esD1l/XrA9ZcAADGZDKAAAxugHAC9hAEHbtenz8+Dg/r6Li6Ojo6OgIA9PV9fj4+Dg/r6Li6Ojo6OgI"
    "A9PV9fj4+Dg/r6Li6Ojo6OgIA9PV9fj4+Dg/r6Li6Ojo6Oj4jvXr9esvr1+vWX16/XrKEIBjBCAZ4AJ5AcAL2ICOjh07"
    "OjrKy6+sPD4+PgYHx+jo2LGjo6O8/MrK4+PjY3BwTIyjY8eOjo7y8isrj4+Pj8HBMTGOjh07OjrKy6+sPD4+PgYHx8T8"
    "Hd69frLu9ev1l3evX6y4AHwhAMYIQDG5AcALZDFCGCOEMUIYI4SfBTlOU5TlOU4AC4ACfwDAC3hG4+Oj0fj4aDQ+PhqN"
    "j4+fBTlOU5TlOU4GC4ECfwDAC3iOjsejo+Px6Oh4PDo6Ho+fBTlOU5TlOU4EC4GCfwD/2Q=="
)


def pixels(path, number=1):
    return open_frames(path).picture(number).rgb()


def difference(one, other):
    return np.abs(one.astype(int) - other)


def without_jfif(stream):
    assert stream[6:10] == b"JFIF"
    return stream[:2] + stream[4 + int.from_bytes(stream[4:6]) :]


@pytest.mark.parametrize("name", KNOWN_ANSWERS)
def test_others_files_decode_to_their_known_answers(shared, name):
    reference, largest, mean = KNOWN_ANSWERS[name]
    expected = dcmread(shared / f"dicom/{reference}.dcm").pixel_array
    assert np.array_equal(pixels(shared / f"dicom/{reference}.dcm"), expected)
    error = difference(pixels(shared / f"dicom/{name}.dcm"), expected)
    assert error.max() <= largest
    assert round(error.mean(), 2) <= mean


def test_colours_come_in_their_true_order(shared):
    bars = shared / "dicom/SC_rgb_rle_2frame.dcm"
    assert list(map(tuple, pixels(bars)[5::10, 50])) == BARS
    assert np.array_equal(pixels(bars, 2), 255 - pixels(bars))
    words = shared / "dicom/GDCMJ2K_TextGBR.dcm"
    assert np.array_equal(pixels(words), dcmread(words).pixel_array)


@pytest.mark.parametrize("name", ["image_dfl", "chrH31", "chrX2"])
def test_gray_files_decode_to_gray(shared, name):
    path = shared / f"dicom/{name}.dcm"
    assert np.array_equal(pixels(path), np.dstack([dcmread(path).pixel_array] * 3))


@pytest.mark.parametrize("jfif", [True, False])
def test_ycbcr_jpeg_labelled_rgb_keeps_its_colours(shared, tmp_path, jfif):
    dataset = dcmread(shared / "dicom/TestPattern_JPEG-Baseline_YBR422.dcm")
    stream = next(generate_frames(dataset.PixelData))
    dataset.PhotometricInterpretation = "RGB"
    dataset.PixelData = encapsulate([stream if jfif else without_jfif(stream)])
    expected = pixels(shared / "dicom/TestPattern_RGB.dcm")
    assert difference(pixels(save(dataset, tmp_path / "a")), expected).mean() < 1


@pytest.mark.parametrize("label", ["RGB", "YBR_FULL", "YBR_FULL_422"])
@pytest.mark.parametrize("kind", ["rgb", "ycbcr", "unmarked ycbcr"])
def test_a_jpeg_stream_outranks_its_label(tmp_path, label, kind):
    stream = image_bytes(PICTURE, quality=95, subsampling=0, keep_rgb=kind == "rgb")
    stream = without_jfif(stream) if kind == "unmarked ycbcr" else stream
    path = save(with_stream(PICTURE, stream, PhotometricInterpretation=label), tmp_path / "a")
    picture = open_frames(path).picture(1)
    assert difference(picture.rgb(), PICTURE).mean() < 2


@pytest.mark.parametrize("name", ENCODINGS)
def test_every_encoding_gives_the_same_picture_at_every_scale(tmp_path, name):
    path = encoded(PICTURE, name, tmp_path)
    picture = open_frames(path).picture(1)
    assert difference(picture.rgb(), PICTURE).mean() <= (0 if name in LOSSLESS else 2)
    for reduction in (2, 4, 8):
        assert difference(picture.rgb(reduction), ArrayPicture(PICTURE).rgb(reduction)).mean() < 3
    assert same_picture(path, save(plain(PICTURE), tmp_path / "original"))


@pytest.mark.parametrize("syntax", [uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K])
def test_high_throughput_jpeg_2000_is_read(tmp_path, syntax):
    bars = np.tile(200 * np.eye(3, dtype=np.uint8).repeat(8, axis=0), (16, 1, 1))
    dataset = with_stream(bars, HTJ2K_BARS, syntax, PhotometricInterpretation="YBR_RCT")
    assert np.array_equal(pixels(save(dataset, tmp_path / "a")), bars)


@pytest.mark.parametrize("name", ["rle", "jpeg-lossless-sv1", "jpeg-ls", "big-endian", "implicit"])
@pytest.mark.parametrize("bits", [12, 16])
def test_deep_samples_keep_their_high_byte(tmp_path, name, bits):
    deep = (PICTURE.astype("<u2") << (bits - 8) | 5).tobytes()
    dataset = plain(PICTURE, BitsAllocated=16, BitsStored=bits, HighBit=bits - 1, PixelData=deep)
    dataset["PixelData"].VR = "OW"
    path = transcode(save(dataset, tmp_path / "a"), tmp_path / "b", *LOSSLESS[name])
    assert np.array_equal(pixels(path), PICTURE)


def test_uncompressed_pixels_under_a_leftover_422_label_are_read_whole(tmp_path):
    lossy = encoded(PICTURE, "jpeg", tmp_path)
    dataset = dcmread(transcode(lossy, tmp_path / "a", "dcmdjpeg", "+cn"))
    dataset.PhotometricInterpretation = "YBR_FULL_422"
    assert difference(pixels(save(dataset, tmp_path / "b")), PICTURE).mean() < 2


def test_inverted_gray_is_put_right(tmp_path):
    gray = PICTURE[..., 1]
    attributes = {"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME1"}
    dataset = plain(PICTURE, PixelData=(~gray).tobytes(), **attributes)
    assert np.array_equal(pixels(save(dataset, tmp_path / "a"))[..., 0], gray)


def test_a_bare_data_set_is_read(tmp_path):
    bare = transcode(save(plain(PICTURE), tmp_path / "a"), tmp_path / "b", "dcmconv", "-F", "+ti")
    assert np.array_equal(pixels(bare), PICTURE)


@pytest.mark.parametrize("layout", ["jpeg", "fragments", "uncompressed", "big-endian"])
def test_each_frame_of_a_multiframe_is_its_own(tmp_path, layout):
    pictures = [phantom.frame(seed, size=(161, 91)) for seed in range(3)]
    dataset = multiframe(pictures, fragments=3 if layout == "fragments" else 1)
    if layout in ("uncompressed", "big-endian"):
        dataset = plain(pictures[0], NumberOfFrames=3, PixelData=np.stack(pictures).tobytes())
        dataset["PixelData"].VR = "OW"
    path = save(dataset, tmp_path / "a")
    if layout == "big-endian":
        path = transcode(path, tmp_path / "b", *LOSSLESS[layout])
    assert (open_frames(path).count, open_frames(path).clip) == (3, False)
    for number, picture in enumerate(pictures, 1):
        assert difference(pixels(path, number), picture).mean() < 2.5


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"NumberOfFrames": 100, "FrameTime": 40}, True),
        ({"NumberOfFrames": 100, "CineRate": 25, "FrameTime": ""}, True),
        ({"NumberOfFrames": 30, "FrameTimeVector": [0] + [33] * 29}, True),
        ({"NumberOfFrames": 100, "FrameTime": 2000}, False),
        ({"NumberOfFrames": 100, "FrameTime": 0}, False),
        ({"NumberOfFrames": 100, "FrameTime": 0.04}, False),
        ({"NumberOfFrames": 100, "FrameTime": 0.04, "CineRate": 25}, True),
        ({"NumberOfFrames": 100}, False),
        ({"NumberOfFrames": 4, "FrameTime": 40}, False),
        ({}, False),
    ],
)
def test_only_moving_pictures_are_clips(attributes, expected):
    assert is_clip(phantom.capture(PICTURE, **attributes)) is expected


def test_lossless_syntaxes_are_preferred():
    order = ACCEPTED_SYNTAXES.index
    assert max(map(order, (uid.RLELossless, uid.ImplicitVRLittleEndian))) < order(uid.JPEG2000)
    assert order(uid.JPEGLosslessSV1) < order(uid.JPEGBaseline8Bit)


@settings(max_examples=60)
@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([1, 2, 4, 8]))
def test_a_reduced_size_is_rounded_up(width, height, reduction):
    image = np.full((height, width, 3), 90, np.uint8)
    for picture in (ArrayPicture(image), JpegPicture(read_stream(encode_jpeg(image)), True)):
        shape = math.ceil(height / reduction), math.ceil(width / reduction), 3
        assert picture.rgb(reduction).shape == shape


def test_neighbouring_frames_are_different_pictures(shared, tmp_path):
    video = open_frames(shared / "data/videos/hyperplastic_6-wl.mp4")
    for number in range(30, 270, 40):
        one, other = video.picture(number).rgb(), video.picture(number + 2).rgb()
        first = save(plain(one), tmp_path / "a")
        coarse = with_stream(one, image_bytes(one, quality=50))
        assert same_picture(first, save(coarse, tmp_path / "b"))
        assert not same_picture(first, save(plain(other), tmp_path / "c"))


def test_unreadable_pixels_are_the_same_only_byte_for_byte(tmp_path):
    one, again, other = (
        save(with_stream(PICTURE, stream), tmp_path / name)
        for name, stream in (("a", b"junk"), ("b", b"junk"), ("c", b"else"))
    )
    assert same_picture(one, again)
    assert not same_picture(one, other)
