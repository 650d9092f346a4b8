"""Lossless JPEG of more than 8 bits, which only GDCM decodes. That runs in a child process.

On a damaged stream GDCM may abort, or fill in what is missing and only say so on standard error.
Towers hardly ever send this encoding, so the child's start costs little.
"""

import io
import json
import subprocess
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.encaps import encapsulate
from pydicom.pixels.decoders.base import get_decoder
from pydicom.uid import JPEGLossless

from models.findings import UnreadableError
from service.media.pictures import DAMAGED

_SECONDS = 50


def decode_deep_jpeg(data: bytes, options: dict[str, Any]) -> NDArray[Any]:
    """`options` describe the pixels, as pydicom's decoders take them."""
    command = [sys.executable, "-P", "-W", "ignore", "-m", __name__, json.dumps(options)]
    child = subprocess.run(command, input=data, capture_output=True, timeout=_SECONDS, check=False)
    if child.returncode or b"JPEG" in child.stderr:
        raise UnreadableError(DAMAGED)
    return np.asarray(np.load(io.BytesIO(child.stdout)))


if __name__ == "__main__":
    samples, _ = get_decoder(JPEGLossless).as_array(
        encapsulate([sys.stdin.buffer.read()]),
        raw=True,
        decoding_plugin="gdcm",
        **json.loads(sys.argv[1]),
    )
    np.save(result := io.BytesIO(), samples)
    sys.stdout.buffer.write(result.getvalue())
