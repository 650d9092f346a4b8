"""Examinations and pathology for the gate, written as rows: hundreds take a second."""

import itertools
from datetime import datetime, timedelta

from service.actions import gate
from service.actions.edits import StudyEdit
from service.actions.lesions import edit_study
from service.actions.pathology import import_pathology
from service.store import frames
from service.store.assessment import assess, read_assessment
from service.store.studies import load_study, lock_study
from service.store.tables.studies import Capture, CaptureStatus, Patient, Study
from tests.support.studies import MODEL_SET, finding, seen

_uids = itertools.count(1)


def shot(*findings, comments="sigmoid 4mm", capture=None, **frame):
    """A capture of these findings. `capture` holds further columns of its row."""
    return seen(*findings, **frame), {"comments": comments, **(capture or {})}


def examine(store, accession, *shots, patient=..., days_ago=40, model_set=MODEL_SET, **study):
    """An assessed study, by default of one candidate and of a patient of its own. Its id."""
    identifier = f"P-{accession}" if patient is ... else patient
    with store.write() as session:
        known = identifier and session.query(Patient).filter_by(identifier=identifier).first()
        row = Study(
            uid=study.pop("uid", f"2.25.{next(_uids)}"),
            accession=accession,
            patient=known or Patient(identifier=identifier),
            examined_at=datetime.now() - timedelta(days=days_ago),
            **study,
        )
        session.add(row)
    add_shots(store, row.id, *(shots or [shot(finding())]), model_set=model_set)
    return row.id


def add_shots(store, study_id, *shots, model_set=MODEL_SET):
    with store.write() as session:
        study = lock_study(session, study_id)
        provenance = frames.provenance_id(session, model_set)
        for result, columns in shots:
            capture = Capture(
                study_id=study_id,
                patient_id=study.patient_id,
                uid=f"2.25.{next(_uids)}",
                sop_class="",
                series_uid="",
                width=640,
                height=360,
                **columns,
            )
            session.add(capture)
            session.flush()
            if "status" not in columns:
                assert capture.status is CaptureStatus.PENDING
                frames.settle(session, capture, [frames.frame_row(result, 1, provenance)])
    return assessed(store, study_id)


def assessed(store, study_id):
    with store.write() as session:
        lock_study(session, study_id)
        return assess(session, load_study(session, study_id), store.settings)


def shown(store, study_id):
    with store.read() as session:
        return read_assessment(session, load_study(session, study_id), store.settings)


def edit(store, study_id, *edits: StudyEdit):
    edit_study(store, study_id, edits, "clinician")
    return shown(store, study_id)


def report(store, *rows, header="accession,histology", **options):
    content = "\n".join((header, *rows)).encode()
    return import_pathology(store, content, "results.csv", "secretary", **options)


def open_gate(store, patients=43):
    """Enough right calls in white light, with accession numbers R0, R1 and so on."""
    for number in range(patients):
        examine(store, f"R{number}")
    report(store, *(f"R{number},hyperplastic polyp" for number in range(patients)))


def the_gate(store):
    [stratum] = gate.status(store).strata
    return stratum.gate


def tally(store):
    """The candidates whose results count, and the misses among them, over all strata."""
    gates = [stratum.gate for stratum in gate.status(store).strata]
    return sum(g.lesions for g in gates), sum(g.lesion_misses for g in gates)
