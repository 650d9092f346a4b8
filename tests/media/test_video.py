import socket

import av
import numpy as np
import pytest
from av.video.reformatter import Colorspace

from models.findings import UnreadableError
from service.media.compare import same_picture
from service.media.frames import kind_of, open_frames
from service.media.pictures import NoSuchFrameError
from service.settings import Limits
from tests.support.video import encode_video, video_capture, wrap_video

COLOUR = (200, 90, 60)


def numbered(number):
    """A frame whose white bar is eight pixels long for each of its number."""
    picture = np.full((96, 320, 3), COLOUR, np.uint8)
    picture[:32], picture[:32, : 8 * number] = 0, 255
    return picture


def number_of(picture):
    return round((picture.rgb()[16, :, 1] > 128).sum() / 8)


PICTURES = [numbered(number) for number in range(1, 31)]


@pytest.mark.parametrize(
    ("codec", "container"),
    [
        ("libx264", "mp4"),
        ("libx264", "mpegts"),
        ("libx264", "h264"),
        ("libx265", "mp4"),
        ("libx265", "mpegts"),
        ("libx265", "hevc"),
        ("mpeg2video", "mpeg2video"),
        ("mpeg2video", "vob"),
        ("mpeg2video", "mpegts"),
    ],
)
@pytest.mark.parametrize("fragment", [1 << 31, 1000])
def test_each_frame_of_dicom_video_is_the_one_asked_for(tmp_path, codec, container, fragment):
    video_capture(tmp_path / "a", PICTURES, codec, container, fragment=fragment, FrameTime=20)
    frames = open_frames(tmp_path / "a")
    assert (frames.count, frames.width, frames.height, frames.rate) == (30, 320, 96, 50)
    asked = [1, 2, 17, 17, 30, 9]
    assert [number_of(frames.picture(number)) for number in asked] == asked
    assert np.abs(frames.picture(9).rgb()[70, 100].astype(int) - COLOUR).max() < 6
    with pytest.raises(NoSuchFrameError, match="after frame 30"):
        frames.picture(31)


@pytest.mark.parametrize(
    ("codec", "container"),
    [
        ("libx264", "mp4"),
        ("libx264", "mov"),
        ("libx264", "matroska"),
        ("libx264", "mpegts"),
        ("mpeg4", "avi"),
        ("mpeg2video", "vob"),
    ],
)
def test_a_video_file_is_a_clip(tmp_path, codec, container):
    encode_video(tmp_path / "a", PICTURES, codec, container, rate=30)
    frames = open_frames(tmp_path / "a")
    assert (kind_of(tmp_path / "a"), frames.clip, frames.rate) == ("video", True, 30)
    assert number_of(frames.picture(30)) == 30


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_interlaced_video_in_hd_colours_keeps_its_colours(tmp_path, codec):
    with av.open(str(tmp_path / "a"), "w", format="mpegts") as file:
        stream = file.add_stream(codec, 25, {"flags": "+ildct+ilme"}, width=320, height=96)
        stream.codec_context.colorspace = Colorspace.ITU709
        for picture in PICTURES[:5]:
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            file.mux(stream.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709")))
        file.mux(stream.encode())
    pixel = open_frames(tmp_path / "a").picture(2).rgb()[70, 100]
    assert np.abs(pixel.astype(int) - COLOUR).max() < 5


def test_the_streams_own_size_is_held_to_the_limit(tmp_path):
    video_capture(tmp_path / "a", PICTURES, Rows=16, Columns=16)
    with pytest.raises(UnreadableError, match="320 × 96 pixels, more than the limit"):
        open_frames(tmp_path / "a", Limits(pixels=1000))


def test_an_mp4_that_lost_its_index_is_unreadable(tmp_path):
    encode_video(tmp_path / "a", PICTURES)
    (tmp_path / "b").write_bytes((tmp_path / "a").read_bytes()[:1000])
    with pytest.raises(UnreadableError, match="damaged, cut short"):
        open_frames(tmp_path / "b")


def test_a_playlist_in_place_of_video_opens_nothing_else(tmp_path):
    encode_video(tmp_path / "other.ts", PICTURES, container="mpegts")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        for playlist in (
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n",
            f"ffconcat version 1.0\nfile {tmp_path / 'other.ts'}\n",
        ):
            (tmp_path / "list").write_text(playlist)
            wrap_video(tmp_path / "list", tmp_path / "a", 30, (320, 96))
            with pytest.raises(UnreadableError, match="isn't supported"):
                open_frames(tmp_path / "a")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_transcoded_clip_is_the_same_picture(tmp_path):
    video_capture(tmp_path / "a", PICTURES)
    video_capture(tmp_path / "b", PICTURES, container="mpegts")
    video_capture(tmp_path / "c", PICTURES[::-1])
    assert same_picture(tmp_path / "a", tmp_path / "b")
    assert not same_picture(tmp_path / "a", tmp_path / "c")
