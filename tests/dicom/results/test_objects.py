"""What real viewers need of each kind of result."""

from io import BytesIO

import highdicom as hd
import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from colosight.demo import phantom
from models.findings import FrameResult, Status, UnreadableError
from service.clinical.terms import Site
from service.dicom.origin import is_our_result
from service.dicom.results import Revision, build_rejection_note, concepts, sop_classes
from service.report.content import DEMONSTRATION
from service.settings import ResultKind
from tests.support.reports import (
    NOW,
    OPEN,
    content_items,
    dataset_of,
    results_of,
    values,
    wording_of,
)
from tests.support.studies import SIZE, finding, seen

CLIP = {"clip": True, "frame_count": 50, "sop_class": uid.VideoEndoscopicImageStorage}


def positive(**options):
    frames = (
        seen(finding(0.02)),
        seen(),
        seen(finding(0.03), finding(0.9, look=1, box=(500, 9, 50, 40))),
    )
    return wording_of(*frames, places={1: (Site.SIGMOID, 4)}, offer=OPEN, **options)


def one(kind, wording, **options):
    (result,) = [each for each in results_of(wording, **options) if each.kind == kind]
    return dataset_of(result)


def listed(studies):
    series = (each for study in studies for each in study.ReferencedSeriesSequence)
    return [item.ReferencedSOPInstanceUID for each in series for item in each.ReferencedSOPSequence]


def named(dataset, kinds=("IMAGE", "COMPOSITE")):
    found = (item for item in content_items(dataset) if item.ValueType in kinds)
    return [item.ReferencedSOPSequence[0] for item in found]


@pytest.fixture(scope="module")
def results():
    return results_of(positive())


def test_each_kind_has_a_series_of_its_own_and_the_summary_is_first(results):
    assert [result.kind for result in results] == ["sc"] * 4 + ["sr", "pr", "pdf", "ko"]
    datasets = [dataset_of(result) for result in results]
    assert len({(d.SeriesInstanceUID, d.SeriesNumber, d.Modality) for d in datasets}) == 5
    assert (
        len({d.SeriesInstanceUID for d in datasets}) == len({d.SeriesNumber for d in datasets}) == 5
    )
    assert (datasets[0].InstanceNumber, datasets[0].ImageComments) == (1, "Summary, page 1 of 1")
    for result, dataset in zip(results, datasets, strict=True):
        assert (dataset.SOPInstanceUID, dataset.SeriesInstanceUID) == (
            result.uid,
            result.series_uid,
        )
        assert (dataset.SOPClassUID,) == sop_classes(ResultKind(result.kind))


@pytest.mark.parametrize("kind", ResultKind)
def test_each_kind_can_be_had_alone(kind):
    assert {result.kind for result in results_of(positive(), [kind])} == {kind}


def test_our_uids_come_from_no_one_elses_root(results):
    for dataset in map(dataset_of, results):
        elements = [*dataset.iterall(), *dataset.file_meta]
        uids = {element.value for element in elements if element.VR == "UI"}
        assert all(each.is_valid and each.startswith(("2.25.", "1.2.840.10008.")) for each in uids)


def test_our_results_are_known_again_even_if_a_pacs_rewrites_them(results):
    for result in results:
        renamed, stripped = dataset_of(result), dataset_of(result)
        renamed.SOPInstanceUID = uid.generate_uid()
        del stripped.Manufacturer, stripped.ManufacturerModelName
        assert is_our_result(renamed)
        assert is_our_result(stripped)
    assert not any(map(is_our_result, phantom.study()))


def test_capture_is_the_jpeg_that_its_header_promises(results):
    dataset = dataset_of(results[1])
    red, green, blue = dataset.pixel_array[600, 400].astype(int)
    assert red > green > blue
    stream = Image.open(BytesIO(dataset.PixelData[dataset.PixelData.index(b"\xff\xd8") :]))
    assert (stream.size, stream.layer[0][1:3]) == ((dataset.Columns, dataset.Rows), (2, 1))


def test_highdicom_reads_the_outlines_and_calls_back(results):
    report = hd.sr.srread(BytesIO(results[4].data))
    assert (report.SOPClassUID, report.VerificationFlag) == (
        uid.ComprehensiveSRStorage,
        "UNVERIFIED",
    )
    groups = report.content.get_planar_roi_measurement_groups()
    assert [group.tracking_identifier for group in groups] == ["Lesion 1", "Lesion 1", "Lesion 2"]
    assert len({group.tracking_uid for group in groups}) == 3
    assert groups[0].finding_sites[0].value.value == "60184004"
    assert groups[0].get_measurements(concepts.POLYP_SIZE)[0].value == 4
    corners = np.array([(500, 9), (550, 9), (550, 49), (500, 49), (500, 9)])
    assert groups[2].roi.graphic_type.value == "POLYLINE"
    assert (groups[2].roi.value == corners + 0.5).all()
    (source,) = groups[2].roi.ContentSequence
    assert (source.name.value, source.referenced_sop_instance_uid) == ("111040", "2.25.20003")


def test_sr_carries_each_lesions_flag_and_criteria(results):
    report = dataset_of(results[4])
    assert values(report, "Diagnose-and-leave flag") == ["Yes", "Yes", "No"]
    criteria = values(report, "Diagnose-and-leave criterion")
    assert len(criteria) == 20
    assert "Rectosigmoid: met. It is in the sigmoid colon." in criteria


def test_private_scheme_is_declared_and_nothing_is_coded_as_probability_of_cancer():
    report = one("sr", wording_of(seen(finding(0.9), malignancy=0.95)))
    (declared,) = report.CodingSchemeIdentificationSequence
    schemes = {e.value for e in report.iterall() if e.keyword == "CodingSchemeDesignator"}
    assert {scheme for scheme in schemes if scheme.startswith("99")} == {
        declared.CodingSchemeDesignator
    }
    assert "111047" not in {e.value for e in report.iterall() if e.keyword == "CodeValue"}
    assert values(report, f"Malignancy flag ({DEMONSTRATION})") == ["Yes"]
    assert values(report, f"Malignancy score ({DEMONSTRATION})") == [1.301]


def test_every_site_has_a_code():
    assert set(concepts.SITES) == set(Site)


def test_negative_sr_has_no_group_no_measurement_title_and_lists_every_capture():
    report = one("sr", wording_of(seen(), FrameResult(Status.SKIPPED, "blurred")))
    assert report.ConceptNameCodeSequence[0].CodeValue != "126000"
    assert not values(report, "Measurement Group")
    assert listed(report.CurrentRequestedProcedureEvidenceSequence) == ["2.25.20001", "2.25.20002"]
    assert values(report, "Not analysed") == ["Capture 2 skipped: blurred."]


def test_flagged_frame_without_a_finding_makes_no_group_without_coordinates():
    report = one("sr", wording_of(seen(malignancy=0.95)))
    assert not values(report, "Measurement Group")
    assert values(report, "Impression")[0].startswith("Malignant-appearing: review. Capture 1")


def test_3d_class_is_a_setting():
    assert one("sr", positive(), sr_3d=True).SOPClassUID == uid.Comprehensive3DSRStorage


def test_presentation_state_puts_each_outline_on_its_own_image(results):
    drawn = [
        (item.ReferencedImageSequence[0].ReferencedSOPInstanceUID, graphic.TrackingID)
        for item in dataset_of(results[5]).GraphicAnnotationSequence
        for graphic in item.get("GraphicObjectSequence", ())
    ]
    assert drawn == [
        ("2.25.20001", "Lesion 1"),
        ("2.25.20003", "Lesion 1"),
        ("2.25.20003", "Lesion 2"),
    ]


def test_clips_outlines_go_on_key_frames_that_are_sent_before_them():
    results = results_of(wording_of(seen(finding()), capture=CLIP))
    datasets = [dataset_of(result) for result in results]
    still, report, state = datasets[2:5]
    assert (still.Columns, still.Rows) == SIZE
    assert still.SourceImageSequence[0].ReferencedFrameNumber == 1
    assert [item.ReferencedSOPInstanceUID for item in named(report)] == [still.SOPInstanceUID]
    assert still.SOPInstanceUID in listed(report.CurrentRequestedProcedureEvidenceSequence)
    assert state.ReferencedSeriesSequence[0].SeriesInstanceUID == still.SeriesInstanceUID


def test_without_its_key_frame_an_outline_refers_to_the_clip():
    def gone(*_):
        raise UnreadableError("The file is missing")

    (image,) = named(one("sr", wording_of(seen(finding()), capture=CLIP), open_frame=gone))
    assert (image.ReferencedSOPInstanceUID, image.ReferencedFrameNumber) == ("2.25.20001", 1)


def test_key_objects_select_the_frames_with_findings(results):
    selection = dataset_of(results[7])
    assert [item.ReferencedSOPInstanceUID for item in named(selection)] == [
        "2.25.20001",
        "2.25.20003",
    ]
    assert positive().lesions[1].sentence in values(selection, "Key Object Description")[0]


def test_revision_names_its_predecessor_and_sorts_after_it(results):
    later = results_of(positive(), revision=Revision(2, NOW, results))
    for old, new in zip(results, later, strict=True):
        before, after = dataset_of(old), dataset_of(new)
        assert after.SeriesDescription.startswith("Colosight rev 2 (replaces 1)")
        assert after.SeriesNumber > before.SeriesNumber
        assert new.series_uid != old.series_uid
        if old.kind in ("sr", "pdf"):
            assert "PredecessorDocumentsSequence" not in before
            assert listed(after.PredecessorDocumentsSequence) == [old.uid]
    uids = [values(dataset_of(each[4]), "Tracking Unique Identifier") for each in (results, later)]
    assert uids[0] == uids[1]


def test_rejection_note_names_each_superseded_result_and_nothing_else(results):
    note = dataset_of(build_rejection_note(positive(), Revision(2, NOW), results))
    superseded = [result.uid for result in results]
    assert note.ConceptNameCodeSequence[0].CodeValue == "113001"
    assert [item.ReferencedSOPInstanceUID for item in named(note)] == superseded
    assert listed(note.CurrentRequestedProcedureEvidenceSequence) == superseded
