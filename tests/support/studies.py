"""Studies with chosen findings, made through the real intake and steps but without the networks."""

import uuid

import numpy as np
from sqlalchemy import select

from colosight.demo import phantom
from models.findings import Box, Finding, FrameResult, Light, ModelSet, Status, Typing
from service.dicom.intake import accept
from service.store.tables.studies import Study
from service.store.tables.work import Queue
from workers.steps import registry

SIZE = (640, 360)
MODEL_SET = ModelSet(
    digest="scripted",
    runtime="scripted",
    thresholds={
        "malignant_frame": 0.8,
        "malignant_score": 0.7,
        "same_lesion": 0.8,
        "other_lesion": 0.5,
    },
    demonstration=True,
)


def finding(p_neoplastic=0.02, *, look=0, box=(300, 120, 80, 80), high=True):
    """Findings with the same `look` seem to show one lesion, and those with another, two."""
    x, y, width, height = box
    neoplastic = p_neoplastic >= 0.5
    return Finding(
        box=Box(*box),
        outline=((x, y), (x + width, y), (x + width, y + height), (x, y + height)),
        score=0.9,
        typing=Typing(p_neoplastic, neoplastic, 1 + neoplastic, high),
        too_small=False,
        appearance=np.eye(64, dtype=np.float32)[look],
    )


def seen(*findings, light=Light.WHITE, malignancy=0.02):
    white = light is Light.WHITE
    return FrameResult(
        Status.ANALYSED,
        field=phantom.field(SIZE),
        light=light,
        findings=findings,
        malignancy_probability=malignancy if white else None,
        heat_map=np.eye(7, dtype=np.uint8) * 255 if white else None,
    )


class ScriptedPipeline:
    """Gives each picture the next of `results`, and after those, a frame with no finding."""

    batch_size = 8

    def __init__(self, *results, model_set=MODEL_SET):
        self.results = list(results)
        self.model_set = model_set

    def analyse(self, pictures, *, malignancy=True):
        return [self.results.pop(0) if self.results else seen() for _ in pictures]


def captures(count=1, **attributes):
    """A study's datasets, each with a picture of its own."""
    return phantom.study([phantom.frame(seed, size=SIZE) for seed in range(count)], **attributes)


def receive(store, dataset, sender="PACS"):
    """Hand a dataset, or a file's bytes, to the intake."""
    file = store.spool.incoming / uuid.uuid4().hex
    file.write_bytes(dataset if isinstance(dataset, bytes) else phantom.encode(dataset))
    return accept(store, file, sender)


def work(store, *results, pipeline=None, queues=(Queue.ANALYSIS, Queue.REPORTS)):
    """Run all that is due, in this process. A report is due at once only with quiet_seconds=0."""
    pipeline = pipeline or ScriptedPipeline(*results)
    while any(
        registry.work_once(store, queue, "test", pipeline if queue is Queue.ANALYSIS else None)
        for queue in queues
    ):
        pass


def study_id(store, dataset):
    with store.read() as session:
        return session.scalar(select(Study.id).filter_by(uid=dataset.StudyInstanceUID))


def add_study(store, *results, sender="PACS", **attributes):
    """A study with a capture for each of `results`, analysed and, if due, reported. Its id."""
    datasets = captures(len(results), **attributes)
    for dataset in datasets:
        assert receive(store, dataset, sender).status == 0
    work(store, *results)
    return study_id(store, datasets[0])
