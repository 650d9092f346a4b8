"""Clips as towers make them. PyAV encodes them, and is for tests only: its wheels hold GPL code."""

import struct
from io import BytesIO

import av
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

from colosight.demo import phantom

SYNTAXES = {"mpeg2video": uid.MPEG2MPHL, "libx264": uid.MPEG4HP41, "libx265": uid.HEVCMP51}
_OPTIONS = {
    "mpeg2video": {"b": "8M"},
    "libx264": {"preset": "veryfast", "crf": "18"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none"},
}


def encode_video(path, pictures, codec="libx264", container="mp4", rate=25, **options):
    """Returns the number of frames."""
    with av.open(str(path), "w", format=container) as file:
        stream = file.add_stream(codec, rate, options=_OPTIONS.get(codec, {}) | options)
        for count, picture in enumerate(pictures, 1):
            if count == 1:
                stream.height, stream.width = picture.shape[:2]
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        file.mux(stream.encode())
    return count


def wrap_video(video, path, count, size, syntax=uid.MPEG4HP41, fragment=1 << 31, **attributes):
    """Write a video file as a Video Endoscopic Image without holding it. Returns the header."""
    defaults = {
        "SOPClassUID": uid.VideoEndoscopicImageStorage,
        "PhotometricInterpretation": "YBR_PARTIAL_420",
        "NumberOfFrames": count,
        "FrameTime": 40,
        "FrameIncrementPointer": "FrameTime",
        "Columns": size[0],
        "Rows": size[1],
    }
    header = phantom.capture(PixelData=None, **(defaults | attributes))
    header.file_meta.TransferSyntaxUID = syntax
    with path.open("wb") as file, video.open("rb") as stream:
        file.write(phantom.encode(header))
        file.write(b"\xe0\x7f\x10\x00OB\0\0\xff\xff\xff\xff" + _item(0))
        size = video.stat().st_size
        for start in range(0, size, fragment):
            length = min(fragment, size - start)
            file.write(_item(length + length % 2))
            for done in range(0, length, 1 << 20):
                file.write(stream.read(min(1 << 20, length - done)))
            file.write(bytes(length % 2))
        file.write(b"\xfe\xff\xdd\xe0\0\0\0\0")
    return header


def video_capture(path, pictures, codec="libx264", container="mp4", **attributes):
    """Write pictures, 25 a second, as a Video Endoscopic Image. Returns its header."""
    video = path.with_suffix(".video")
    count = encode_video(video, pictures, codec, container)
    header = wrap_video(video, path, count, pictures[0].shape[1::-1], SYNTAXES[codec], **attributes)
    video.unlink()
    return header


def multiframe(pictures, fragments=1, **attributes):
    """A multi-frame JPEG Secondary Capture. With a FrameTime and enough frames it is a cine."""
    streams = [next(generate_frames(BytesIO(phantom.capture(p).PixelData))) for p in pictures]
    defaults = {
        "SOPClassUID": uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
        "NumberOfFrames": len(pictures),
        "PixelData": encapsulate(streams, fragments, has_bot=False),
    }
    return phantom.capture(pictures[0], **(defaults | attributes))


def _item(length):
    return struct.pack("<HHL", 0xFFFE, 0xE000, length)
