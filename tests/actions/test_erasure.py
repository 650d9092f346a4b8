import pytest
from sqlalchemy import func, select

from colosight.demo import phantom
from service.actions import erasure, holds
from service.errors import NotFoundError, UserError
from service.settings import Destination
from service.store.tables.reports import Report
from service.store.tables.studies import Capture, Study, StudyState
from tests.support.evidence import examine, report, tally
from tests.support.studies import add_study, captures, finding, receive, seen, study_id, work

ZELDA = {"PatientID": "ZQ-7731", "PatientName": "Quibble^Zelda", "AccessionNumber": "ACC-ZQ1"}
TRACES = ("ZQ-7731", "Quibble", "quibble", "ACC-ZQ1")


@pytest.fixture
def site(any_store):
    pacs = Destination.model_validate("PACS@127.0.0.1:104")
    any_store.settings = any_store.settings.model_copy(update={"destinations": (pacs,)})
    return any_store


def erase(store, identifier="ZQ-7731", issuer=None):
    patient = erasure.find_patient(store, identifier, issuer)
    return erasure.erase_patient(store, patient.id, "officer")


def traces(store, *more):
    """Those that any row holds, or any byte in the data folder."""
    with store.read() as session:
        tables = store.metadata.sorted_tables
        rows = [tuple(row) for table in tables for row in session.execute(select(table))]
    held = [repr(rows).encode()]
    held += [path.read_bytes() for path in store.settings.data_dir.rglob("*") if path.is_file()]
    return {text for text in (*TRACES, *more) if any(text.encode() in data for data in held)}


def count(store, table):
    with store.read() as session:
        return session.scalar(select(func.count()).select_from(table))


def test_nothing_of_the_patient_remains_and_their_miss_stands(site):
    uid = "2.25.99887766"
    add_study(site, seen(finding()), ImageComments="rectum 3mm", StudyInstanceUID=uid, **ZELDA)
    for number in range(30):
        examine(site, f"ACC-{number}")
    other = add_study(site, seen(finding()), PatientID="ZQ-7732")
    rows = ("ACC-ZQ1,,,tubular adenoma", ",ZQ-7731,2019-01-01,hyperplastic polyp")
    report(site, *rows, header="accession,patient_id,procedure_date,histology")
    stray = phantom.encode(captures(StudyInstanceUID=uid, **ZELDA)[0])
    site.spool.write([stray])
    (site.spool.incoming / "half").write_bytes(stray[:3000])
    [unrelated] = site.spool.write([b"2.25.9988776 is of another study"])
    assert traces(site, uid) == {*TRACES, uid}
    assert tally(site) == (1, 1)

    assert erase(site).studies == 1

    assert traces(site, uid) == set()
    assert tally(site) == (1, 1)
    assert site.spool.has(unrelated)
    with site.read() as session:
        kept = session.get(Study, other)
        assert all(site.spool.has(f.path) for f in (*kept.captures, *kept.reports[0].results))


def test_erasing_the_stranger_in_a_held_study_releases_it(site):
    [own] = captures()
    receive(site, own)
    receive(site, phantom.capture(StudyInstanceUID=own.StudyInstanceUID, **ZELDA))
    with pytest.raises(UserError, match="another patient's capture"):
        erase(site, own.PatientID)
    assert count(site, Capture) == 2

    erase(site)
    work(site)

    assert traces(site) == set()
    with site.read() as session:
        assert session.get(Study, study_id(site, own)).state is StudyState.REPORTED


def test_revisions_from_before_a_reassignment_lose_the_former_patient(site):
    [capture] = captures(PatientID="ZQ-7731", PatientName="Quibble^Zelda")
    receive(site, capture)
    work(site)
    capture.PatientID, capture.PatientName = "RIGHT", "Right^Rita"
    corrected, study = receive(site, capture).capture_id, study_id(site, capture)
    holds.reassign_study(site, study, corrected, "clerk")
    work(site)

    erase(site)
    work(site)

    assert traces(site) == set()
    with site.read() as session:
        said = session.scalars(select(Report.wording).order_by(Report.revision)).all()
    assert [said[n]["identity"]["patient_id"] for n in (0, 1, -1)] == ["", "RIGHT", "RIGHT"]
    assert [source["analysed"] for source in said[-1]["sources"]] == [True]


def test_an_id_of_two_issuers_must_be_told_apart(store):
    for issuer in ("NORTH", "SOUTH"):
        add_study(store, seen(), IssuerOfPatientID=issuer, **ZELDA)
    with pytest.raises(UserError, match="--issuer"):
        erase(store)
    for unknown in (("ZQ-773",), ("",), ("ZQ-7731", "EAST")):
        with pytest.raises(NotFoundError):
            erase(store, *unknown)
    erase(store, issuer="SOUTH")
    assert erasure.find_patient(store, "ZQ-7731").issuer == "NORTH"


def test_a_patient_known_only_from_pathology_is_erased(store):
    report(store, "ZQ-7731,2019-01-01,adenoma", header="patient_id,procedure_date,histology")
    assert erasure.find_patient(store, "ZQ-7731") is None
    erasure.erase_pathology(store, "ZQ-7731", "officer")
    assert traces(store) == set()
