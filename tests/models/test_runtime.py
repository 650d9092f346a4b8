import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.parity import matched
from benchmarks.pictures import Jpeg, whole_frames
from models.errors import ModelError
from models.pipeline import Pipeline
from models.runtime import cuda, resolve_device
from models.runtime.eager import EagerRuntime
from models.weights import Network, open_set

ROOT = Path(__file__).parents[2]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
START = """
import locale, sys
from pathlib import Path
import numpy
from models.runtime.cpu import CpuRuntime
from models.weights import Network, open_set
weights, before = open_set(), locale.setlocale(locale.LC_ALL)
runtime = CpuRuntime(weights, Path(sys.argv[1]) if sys.argv[1:] else None, 1)
assert locale.setlocale(locale.LC_ALL) == before
image = numpy.random.default_rng(0).integers(60, 200, (224, 224, 3), numpy.uint8)
loaded = [name for name in ("torch", "openvino_telemetry") if sys.modules.get(name)]
print(runtime.run(Network.CRCNET, [image])[0][0].mean(), *loaded)
"""


def start(*arguments, **environment):
    command = [sys.executable, "-c", START, *arguments]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    )


def said(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return output.split()


def assert_keeps_fp32s_decisions(tuned, device, every):
    """One finding near the threshold may differ. `benchmarks.parity` holds all images to 99%."""
    pictures = [Jpeg.read(sample) for sample in whole_frames("val")[::every]]
    exact = Pipeline(threads=1, runtime=EagerRuntime(open_set(), device)).analyse(pictures)
    flags, lesions, unmatched = tuned.model_set.flags_frame, 0, []
    for ours, theirs in zip(tuned.analyse(pictures), exact, strict=True):
        paired = {id(finding) for pair in matched(theirs, ours) for finding in pair}
        unmatched += [f.score for f in (*ours.findings, *theirs.findings) if id(f) not in paired]
        assert flags(ours.malignancy_probability) == flags(theirs.malignancy_probability)
        assert ours.malignancy_probability == pytest.approx(theirs.malignancy_probability, abs=0.05)
        for a, b in matched(theirs, ours):
            assert a.typing.p_neoplastic == pytest.approx(b.typing.p_neoplastic, abs=0.06)
            lesions += 1
    assert lesions > len(pictures) / 2
    assert len(unmatched) <= 1
    assert max(unmatched, default=0) < tuned.model_set.thresholds["finding"] + 0.15


def test_cpu_path_keeps_fp32s_decisions(pipeline, shared):
    assert "crcnet int8" in pipeline.model_set.runtime
    assert_keeps_fp32s_decisions(pipeline, "cpu", every=16)


def test_cpu_path_without_avx_512_rounds_the_detector_too_and_keeps_the_decisions(shared):
    check = """
from tests.models.test_runtime import Pipeline, assert_keeps_fp32s_decisions
pipeline = Pipeline(device="cpu")
assert "f32, detector int8, crcnet int8" in pipeline.model_set.runtime
assert_keeps_fp32s_decisions(pipeline, "cpu", every=16)
"""
    narrow = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    subprocess.run([sys.executable, "-c", check], env=narrow, cwd=ROOT, check=True)


@pytest.mark.gpu
@needs_gpu
def test_gpu_path_keeps_fp32s_decisions(shared):
    assert_keeps_fp32s_decisions(Pipeline(device="cuda"), "cuda", every=16)


@pytest.mark.gpu
@needs_gpu
def test_gpu_that_is_short_of_memory_halves_its_batch(monkeypatch):
    record = cuda._Graph

    def short_of_memory(module, shape, device):
        if shape[0] > 2:
            torch.empty(2**42, device=device)
        return record(module, shape, device)

    monkeypatch.setattr(cuda, "_Graph", short_of_memory)
    runtime = cuda.CudaRuntime(open_set(), "cuda:0")
    images = [np.full((224, 224, 3), level, np.uint8) for level in (50, 120, 200)]
    assert (runtime.chunk, len(runtime.run(Network.CRCNET, images))) == (2, 3)


def test_cached_graph_needs_no_torch_or_telemetry_and_agrees_without_avx_512(pipeline):
    (native,) = said(start())
    (narrow,) = said(start(ONEDNN_MAX_CPU_ISA="AVX2"))
    assert float(narrow) == pytest.approx(float(native), abs=0.2)


def test_damaged_cache_is_made_again_once_by_processes_that_start_together(pipeline, tmp_path):
    from models.runtime import cpu

    for network, int8 in product(cpu.NETWORKS, (False, True)):
        folder = tmp_path / cpu._key(open_set()[network], int8)
        folder.mkdir()
        (folder / "graph.xml").write_text("<net")
    first, second = start(tmp_path), start(tmp_path)
    assert said(first) == said(second)


def test_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ModelError, match="can't be kept in"):
        Pipeline(device="cpu", cache_dir=tmp_path / "file" / "cache")


@pytest.mark.parametrize(("device", "message"), [("cuda:99", "usable GPUs"), ("gpu", "no device")])
def test_device_that_is_not_there_is_an_error(device, message):
    with pytest.raises(ModelError, match=message):
        resolve_device(device)
