"""Pictures in, results out: field of view, triage, light, detection, CRCNet and typing."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from models import triage
from models.crops import SIZE_FLOOR, lesion_window, resize
from models.findings import (
    Box,
    Finding,
    FrameResult,
    Light,
    Picture,
    Rgb,
    Status,
    Typing,
    UnreadableError,
)
from models.light import colour_features, enhanced_logit
from models.looks import Logits, Scene, detect
from models.outlines import Candidate
from models.runtime import Outputs, Runtime, open_runtime
from models.views import Views
from models.weights import Card, Network, model_set, open_set

SMALLEST_FIELD_PX = 64
MOST_THREADS = 16
"""Beyond this, Python's own share of each frame is what limits the rate."""


@dataclass
class _Frame:
    """A usable frame on its way through the networks."""

    views: Views
    field: Box
    view: Rgb
    doubt: triage.Doubt | None
    result: FrameResult
    unreadable: str | None = None

    def cut(self, box: Box, size: tuple[int, int]) -> Rgb:
        """Black if the frame can't be decoded again, so that the others in its batch go on."""
        try:
            return self.views.of(box, size)
        except UnreadableError as error:
            self.unreadable = str(error)
            return np.zeros((*size, 3), np.uint8)

    @property
    def outcome(self) -> FrameResult:
        failed = self.unreadable is not None
        return FrameResult(Status.FAILED, self.unreadable) if failed else self.result


class Pipeline:
    """Keeps the networks loaded. Raises ModelError if the weights or the device can't be used."""

    def __init__(
        self,
        weights: Path | None = None,
        device: str = "auto",
        cache_dir: Path | None = None,
        threads: int | None = None,
        *,
        runtime: Runtime | None = None,
    ) -> None:
        files = open_set(weights)
        self._threads = threads or _usable_cores()
        # Each thread takes whole frames, so OpenCV's own threads would only contend with them.
        cv2.setNumThreads(0)
        self._runtime = runtime or open_runtime(files, device, cache_dir, self._threads)
        self._cards = {network: file.card for network, file in files.items()}
        self._light = {n: t.astype(np.float32) for n, t in files[Network.LIGHT].tensors().items()}
        self._pool = ThreadPoolExecutor(self._threads, "analyse")
        self.model_set = model_set(files, self._runtime.name)

    @property
    def batch_size(self) -> int:
        """How many pictures keep every thread busy."""
        return self._threads * max(8, self._runtime.chunk)

    def analyse(self, pictures: Sequence[Picture], *, malignancy: bool = True) -> list[FrameResult]:
        """One result for each picture, in order. With `malignancy` off, CRCNet isn't run."""
        size = max(1, min(self._runtime.chunk, math.ceil(len(pictures) / self._threads)))
        chunks = [pictures[start : start + size] for start in range(0, len(pictures), size)]
        done = self._pool.map(partial(self._analyse, malignancy=malignancy), chunks)
        return [result for results in done for result in results]

    def type_lesions(self, picture: Picture, boxes: Sequence[Box], field: Box) -> list[Typing]:
        """Types lesions that someone else has found. Raises UnreadableError."""
        card = self._cards[Network.CLASSIFIER]
        views = Views(picture, max(card.size))
        crops = [views.of(lesion_window(box, field), card.size) for box in boxes]
        typed = zip(boxes, self._runtime.run(Network.CLASSIFIER, crops), strict=True)
        return [call(card, out[0], reliable=not _too_small(box, field)) for box, out in typed]

    def _analyse(self, pictures: Sequence[Picture], malignancy: bool) -> list[FrameResult]:
        opened = [self._open(picture) for picture in pictures]
        frames = [frame for frame in opened if isinstance(frame, _Frame)]
        self._find_lesions(frames)
        if malignancy:
            self._score([frame for frame in frames if frame.result.light == Light.WHITE])
        return [frame.outcome if isinstance(frame, _Frame) else frame for frame in opened]

    def _open(self, picture: Picture) -> _Frame | FrameResult:
        size = self._cards[Network.DETECTOR].size
        needed = max(*size, *self._cards[Network.CRCNET].size)
        try:
            views = Views(picture, needed)
            if (field := views.field) is None:
                return FrameResult(Status.SKIPPED, triage.BLANK)
            if min(field.width, field.height) < SMALLEST_FIELD_PX:
                return FrameResult(Status.SKIPPED, triage.TINY, field)
            view = views.of(field, (needed, needed))
        except UnreadableError as error:
            return FrameResult(Status.FAILED, str(error))
        doubt = triage.triage(view)
        if doubt and doubt.final:
            return FrameResult(Status.SKIPPED, doubt.reason, field)
        light = None
        if not doubt or doubt.reason != triage.COLOURLESS:
            card = self._cards[Network.LIGHT]
            enhanced = card.probability(enhanced_logit(colour_features(view), self._light))
            light = Light.ENHANCED if enhanced >= card.thresholds["enhanced"] else Light.WHITE
        dyed = light == Light.WHITE and triage.shows_dye(view)
        result = FrameResult(Status.ANALYSED, field=field, light=light, intervention=dyed)
        return _Frame(views, field, view, doubt, result)

    def _find_lesions(self, frames: Sequence[_Frame]) -> None:
        detector, classifier = self._cards[Network.DETECTOR], self._cards[Network.CLASSIFIER]
        scenes = [Scene(frame.field, frame.view, frame.cut) for frame in frames]
        seen = detect(scenes, detector.size, self._detector_outputs)
        found: list[tuple[_Frame, Candidate]] = []
        for frame, candidates in zip(frames, seen, strict=True):
            threshold = detector.thresholds["finding"]
            sure = [c for c in candidates if detector.probability(c.logit) >= threshold]
            if frame.doubt and not sure:
                frame.result = FrameResult(Status.SKIPPED, frame.doubt.reason, frame.field)
            found += [(frame, candidate) for candidate in sure]
        crops = [f.cut(lesion_window(c.box(f.field), f.field), classifier.size) for f, c in found]
        typed = self._runtime.run(Network.CLASSIFIER, crops)
        for (frame, candidate), outputs in zip(found, typed, strict=True):
            findings = (*frame.result.findings, self._finding(frame, candidate, outputs))
            frame.result = replace(frame.result, findings=findings)

    def _detector_outputs(self, images: list[Rgb]) -> list[Logits]:
        return [output for (output,) in self._runtime.run(Network.DETECTOR, images)]

    def _finding(self, frame: _Frame, candidate: Candidate, outputs: Outputs) -> Finding:
        logits, appearance = outputs
        box = candidate.box(frame.field)
        too_small = _too_small(box, frame.field)
        typing = None
        # Colour is one of NICE's criteria.
        if frame.result.light and not frame.result.intervention:
            reliable = not too_small and not frame.doubt
            typing = call(self._cards[Network.CLASSIFIER], logits, reliable=reliable)
        return Finding(
            box=box,
            outline=tuple((x, y) for x, y in candidate.outline(frame.field).tolist()),
            score=float(self._cards[Network.DETECTOR].probability(candidate.logit)),
            typing=typing,
            too_small=too_small,
            appearance=appearance / max(np.linalg.norm(appearance), np.float32(1e-9)),
        )

    def _score(self, frames: Sequence[_Frame]) -> None:
        card = self._cards[Network.CRCNET]
        outputs = self._runtime.run(Network.CRCNET, [resize(f.view, card.size) for f in frames])
        for frame, (logits,) in zip(frames, outputs, strict=True):
            heat = logits.clip(0)
            frame.result = replace(
                frame.result,
                malignancy_probability=float(card.probability(logits.mean())),
                heat_map=(255 * heat / max(heat.max(), 1e-6)).round().astype(np.uint8),
            )


def call(card: Card, logits: NDArray[np.float32], *, reliable: bool) -> Typing:
    """The optical diagnosis that the classifier's two logits amount to."""
    p, limits = float(card.probability(logits[0])), card.thresholds
    neoplastic = p >= limits["neoplastic"]
    sure = p < limits["surely_non_neoplastic"] or p > limits["surely_neoplastic"]
    nice_type = 1 if not neoplastic else 3 if card.nice_3 and logits[1] > 0 else 2
    return Typing(p, neoplastic, nice_type, high_confidence=reliable and sure)


def _too_small(box: Box, field: Box) -> bool:
    return box.width * box.height < SIZE_FLOOR * field.width * field.height


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_THREADS)
