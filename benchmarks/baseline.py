"""The job in plain pydicom and eager PyTorch: `python -m benchmarks.baseline KIND FOLDER`.

`plain` is what a MONAI Deploy application does: for each capture `pixel_array`, then an fp32
ResNet-18 at 256 px and DenseNet-169 at 224 px, one at a time. `same` runs Colosight's own networks
that way, and so also says what the decisions should be. Neither receives, stores or reports, and
the clock starts once the models are loaded and warm.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from pydicom import dcmread

from models.findings import Rgb


def plain() -> Callable[[Rgb], Any]:
    import timm
    from torch.nn.functional import interpolate

    from models.networks.loading import load
    from models.weights import Network, open_set

    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    densenet = load(open_set(None)[Network.CRCNET])

    @torch.inference_mode()
    def analyse(pixels: Rgb) -> None:
        image = torch.from_numpy(pixels).permute(2, 0, 1)[None]
        resnet(interpolate(image, 256, mode="bilinear").float() / 255)
        densenet(interpolate(image, 224, mode="bilinear").float())

    return analyse


def same() -> Callable[[Rgb], Any]:
    from models.pipeline import Pipeline
    from models.runtime.eager import EagerRuntime
    from models.weights import open_set
    from service.media.pictures import ArrayPicture

    pipeline = Pipeline(runtime=EagerRuntime(open_set(None)))

    def analyse(pixels: Rgb) -> Any:
        [result] = pipeline.analyse([ArrayPicture(pixels)])
        calls = [finding.typing and finding.typing.neoplastic for finding in result.findings]
        return [result.status, pipeline.model_set.flags_frame(result.malignancy_probability), calls]

    return analyse


def main(kind: str, folder: str) -> None:
    analyse, files = {"plain": plain, "same": same}[kind](), sorted(Path(folder).iterdir())
    analyse(dcmread(files[0]).pixel_array)
    start = time.perf_counter()
    decisions = [analyse(dcmread(file).pixel_array) for file in files]
    print(json.dumps({"seconds": time.perf_counter() - start, "decisions": decisions}))


if __name__ == "__main__":
    main(*sys.argv[1:])
