"""The networks as OpenVINO graphs, with one single-threaded stream for each core."""

import hashlib
import locale
import logging
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from models.errors import ModelError
from models.findings import Rgb
from models.runtime import NETWORKS, Outputs
from models.runtime.vino import openvino
from models.weights import Network, Weights, WeightSet

log = logging.getLogger(__name__)


class CpuRuntime:
    # A frame's activations fit a core's cache and a batch's don't, so batches are slower here.
    chunk = 1

    def __init__(self, weights: WeightSet, cache_dir: Path | None, threads: int) -> None:
        self._core = openvino.Core()
        capabilities = self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        # OpenVINO still claims bf16 when this variable hides it from the kernels.
        isa_limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "")
        precision = "bf16" if "BF16" in capabilities and not isa_limit else "f32"
        # In bf16 the detector is nearly as fast as in int8, and nearer to fp32's decisions.
        self._int8 = {Network.CRCNET} if precision == "bf16" else {Network.CRCNET, Network.DETECTOR}
        # Compiled code is for one processor, and several may share a home folder.
        processor = f"{self._core.get_property('CPU', 'FULL_DEVICE_NAME')}{capabilities}{isa_limit}"
        self._processor = hashlib.sha256(processor.encode()).hexdigest()[:8]
        self._options = {
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": precision,
            # The receiver and the reports share these cores.
            "ENABLE_CPU_PINNING": False,
        }
        cache, own_locale = cache_dir or _user_cache(), locale.setlocale(locale.LC_ALL)
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with FileLock(cache / "lock"):
                self._graphs = self._load([weights[network] for network in NETWORKS], cache)
        except OSError as error:
            raise ModelError(
                f"The compiled networks can't be kept in {cache}: {error.strerror}. "
                "Make it writable, or set XDG_CACHE_HOME to a folder that is."
            ) from error
        finally:
            # OpenVINO's threads race to set and restore it, and can leave the process in ASCII.
            locale.setlocale(locale.LC_ALL, own_locale)
        self._local = threading.local()
        # Two threads that both make a process's first call deadlock inside OpenVINO's binding.
        self.run(Network.DETECTOR, [np.zeros((*weights[Network.DETECTOR].card.size, 3), np.uint8)])
        rounded = [network for network, graph in self._graphs.items() if _runs_in_int8(graph)]
        version = openvino.get_version().partition("-")[0]
        self.name = ", ".join([f"OpenVINO {version} {precision}", *(f"{n} int8" for n in rounded)])

    def run(self, network: Network, images: Sequence[Rgb]) -> list[Outputs]:
        requests = vars(self._local)
        if network not in requests:
            requests[network] = self._graphs[network].create_infer_request()
        results = (requests[network].infer(image[None]) for image in images)
        return [tuple(output[0] for output in result.to_tuple()) for result in results]

    def _load(self, files: Sequence[Weights], cache: Path) -> dict[Network, Any]:
        wanted = [(weights, weights.card.network in self._int8) for weights in files]
        folders = {w.card.network: cache / _key(w, int8) for w, int8 in wanted}

        def compiled(network: Network) -> Any:
            options = {**self._options, "CACHE_DIR": str(folders[network] / self._processor)}
            return self._core.compile_model(folders[network] / "graph.xml", "CPU", options)

        def attempt() -> dict[Network, Any]:
            _convert([(w, int8, folders[w.card.network]) for w, int8 in wanted])
            with ThreadPoolExecutor(len(folders)) as pool:
                return dict(zip(folders, pool.map(compiled, folders), strict=True))

        try:
            return attempt()
        except RuntimeError:
            log.warning("The compiled networks in %s are damaged, and will be made again", cache)
            for folder in folders.values():
                shutil.rmtree(folder, ignore_errors=True)
            return attempt()


def _runs_in_int8(graph: Any) -> bool:
    steps = (op.get_rt_info() for op in graph.get_runtime_model().get_ops())
    convolutions = (step for step in steps if step["layerType"].astype(str) == "Convolution")
    return any(step["runtimePrecision"].astype(str) == "u8" for step in convolutions)


def _user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "colosight"


def _key(weights: Weights, int8: bool) -> str:
    """Changes with all that the graph depends on: the weights, our networks' code and OpenVINO."""
    here = Path(__file__).parent
    digest = hashlib.sha256(f"{weights.checksum}{int8}{openvino.get_version()}".encode())
    for source in [*sorted((here.parent / "networks").glob("*.py")), here / "convert.py"]:
        digest.update(source.read_bytes())
    return f"{weights.card.network}-{digest.hexdigest()[:16]}"


def _convert(wanted: Sequence[tuple[Weights, bool, Path]]) -> None:
    """Makes the missing graphs in a child, so that torch's 700 MB go when it ends."""
    missing = [each for each in wanted if not (each[-1] / "graph.xml").exists()]
    if not missing:
        return
    log.info("Compiling the networks for this computer. That happens once for each set of weights")
    arguments = [str(a) for w, *rest in missing for a in (w.path, w.checksum, *rest)]
    command = [sys.executable, "-P", "-m", "models.runtime.convert", *arguments]
    child = subprocess.run(command, capture_output=True, text=True, check=False)
    if child.returncode:
        cause = child.stderr.strip().rpartition("\n")[2] or f"It ended with {child.returncode}."
        raise ModelError(f"The networks couldn't be compiled. {cause}")
