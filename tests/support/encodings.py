"""One capture in every encoding that we accept, made by DCMTK and Pillow rather than by us."""

import subprocess
from io import BytesIO

from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from colosight.demo import phantom
from tests.support.programs import program

LOSSLESS = {
    "implicit": ("dcmconv", "+ti"),
    "big-endian": ("dcmconv", "+tb"),
    "deflated": ("dcmconv", "+td"),
    "rle": ("dcmcrle",),
    "jpeg-lossless-sv1": ("dcmcjpeg", "+e1"),
    "jpeg-lossless": ("dcmcjpeg", "+el"),
    "jpeg-ls": ("dcmcjpls",),
    "jpeg-ls-planes": ("dcmcjpls", "+in"),
    "jpeg-2000": None,
}
LOSSY = {
    "jpeg": ("dcmcjpeg", "+eb"),
    "jpeg-444": ("dcmcjpeg", "+eb", "+s4"),
    "jpeg-rgb": ("dcmcjpeg", "+eb", "+cr"),
    "jpeg-fragments": ("dcmcjpeg", "+eb", "+fs", "1"),
    "jpeg-extended": ("dcmcjpeg", "+ee"),
    "jpeg-ls-near": ("dcmcjpls", "+en"),
    "jpeg-2000-lossy": None,
}
ENCODINGS = LOSSLESS | LOSSY


def plain(picture, **attributes):
    return phantom.capture(picture, syntax=uid.ExplicitVRLittleEndian, **attributes)


def save(dataset, path):
    path.write_bytes(phantom.encode(dataset))
    return path


def with_stream(picture, stream, syntax=uid.JPEGBaseline8Bit, **attributes):
    dataset = phantom.capture(picture, PixelData=encapsulate([stream]), **attributes)
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def image_bytes(picture, format="JPEG", **options):
    Image.fromarray(picture).save(stream := BytesIO(), format, **options)
    return stream.getvalue()


def transcode(source, target, tool, *options):
    subprocess.run([program(tool), *options, source, target], check=True, capture_output=True)
    return target


def encoded(picture, name, folder):
    path = folder / f"{name}.dcm"
    if ENCODINGS[name]:
        return transcode(save(plain(picture), folder / "plain.dcm"), path, *ENCODINGS[name])
    lossy = {"irreversible": True, "quality_layers": [10]} if name in LOSSY else {}
    stream = image_bytes(picture, "JPEG2000", no_jp2=True, mct=1, **lossy)
    syntax, colour = (uid.JPEG2000, "YBR_ICT") if lossy else (uid.JPEG2000Lossless, "YBR_RCT")
    return save(with_stream(picture, stream, syntax, PhotometricInterpretation=colour), path)
