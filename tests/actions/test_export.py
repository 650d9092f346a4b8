import csv

import numpy as np
import pytest
from PIL import Image

from colosight.demo import phantom
from service.actions.edits import EnterPathology, Reject
from service.actions.export import export_manifest
from service.actions.lesions import edit_study
from service.errors import UserError
from tests.support.studies import SIZE, add_study, finding, seen


def test_manifest_holds_what_pathology_or_a_person_said_and_no_name(store, tmp_path):
    frames = [seen(finding(0.1, look=look)) for look in range(3)]
    study = add_study(store, *frames, seen(), PatientID="SECRET-7", PatientName="Secret^Name")
    edits = [EnterPathology(lesion=1, histology="adenoma"), Reject(findings=[2], rejected=True)]
    edit_study(store, study, edits, "doctor")

    manifest = export_manifest(store, tmp_path / "out", "admin").manifest

    adenoma, normal = csv.DictReader(manifest.read_text().splitlines())
    assert (adenoma["label"], adenoma["label_origin"]) == ("adenoma", "pathology")
    assert (normal["label"], normal["group"]) == ("normal", adenoma["group"])
    assert "secret" not in manifest.read_text().lower()
    field = phantom.field(SIZE)
    assert Image.open(manifest.parent / adenoma["image"]).size == field[2:]
    rows, columns = np.nonzero(np.asarray(Image.open(manifest.parent / adenoma["mask"])))
    assert (columns.min(), rows.min()) == (int(adenoma["x"]), int(adenoma["y"]))
    with pytest.raises(UserError, match="isn't an empty folder"):
        export_manifest(store, manifest.parent, "admin")
