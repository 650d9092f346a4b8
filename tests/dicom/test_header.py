import warnings
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from service.dicom.header import Header, read_header
from service.dicom.routing import why_not_colonoscopy
from service.settings import Settings


def header(**values):
    """Values as they come off the wire, with nothing checked."""
    dataset = Dataset()
    for keyword, value in {"StudyInstanceUID": "1.2", **values}.items():
        raw, tag = value if isinstance(value, bytes) else value.encode(), Tag(keyword)
        dataset[tag] = RawDataElement(tag, dictionary_VR(tag), len(raw), raw, 0, False, True)
    return Header(dataset, "1.2.840.10008.5.1.4.1.1.77.1.1", "1.2.3")


@pytest.fixture(autouse=True)
def quiet():
    warnings.simplefilter("ignore")


@pytest.mark.parametrize("day", ["20250314", "2025.03.14", "2025-03-14", "2025/03/14 "])
@pytest.mark.parametrize("clock", ["093000", "09:30:00", "0930", "093000.000"])
def test_dates_and_times_in_old_spellings(day, clock):
    assert header(StudyDate=day, StudyTime=clock).examined_at == datetime(2025, 3, 14, 9, 30)


@pytest.mark.parametrize("day", ["00000000", "14032025", "20250230", "UNKNOWN", "2025W111"])
def test_impossible_date_is_no_date(day):
    assert header(PatientBirthDate=day).identity()["birth_date"] is None


def test_undeclared_latin_1_name_and_unknown_sex():
    identity = header(PatientName="Müller^Jörg".encode("latin-1"), PatientSex="U ").identity()
    assert (identity["patient_name"], identity["sex"]) == ("Müller^Jörg", "")


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("chrH31.dcm", "Yamada^Tarou=山田^太郎=やまだ^たろう"),
        ("chrH32.dcm", "ﾔﾏﾀﾞ^ﾀﾛｳ=山田^太郎=やまだ^たろう"),
        ("chrX1.dcm", "Wang^XiaoDong=王^小東"),
        ("chrX2.dcm", "Wang^XiaoDong=王^小东"),
    ],
)
def test_character_sets(shared, file, name):
    assert read_header(shared / "dicom" / file).identity()["patient_name"] == name


@pytest.mark.parametrize(
    ("values", "years"),
    [
        ({"PatientBirthDate": "20070315"}, 17),
        ({"PatientBirthDate": "20070314"}, 18),
        ({"PatientAge": "030M"}, 2),
        ({"PatientAge": "017Y", "PatientBirthDate": "19600101"}, 17),
        ({}, None),
    ],
)
def test_age_errs_toward_the_younger(values, years):
    assert header(StudyDate="20250314", **values).age_years == years


KEYWORDS = """PatientName PatientID PatientBirthDate PatientSex PatientAge StudyDate StudyTime
    InstanceNumber Rows NumberOfFrames ContentTime AnatomicRegionSequence ImageComments
    SeriesInstanceUID SpecificCharacterSet""".split()


@given(st.dictionaries(st.sampled_from(KEYWORDS), st.binary(max_size=80) | st.text("019.:^=\\ ")))
def test_any_bytes_give_values_that_can_be_stored(values):
    read = header(**values)
    identity = read.identity()
    assert "\0" not in repr((identity, read.capture(), read.patient)).replace("\\x00", "\0")
    assert all(len(group) <= 64 for group in identity["patient_name"].split("="))
    assert identity["sex"] in ("", "F", "M", "O")
    assert read.examined_at.date() > date(1849, 1, 1)


@pytest.mark.parametrize(
    ("values", "analysed"),
    [
        ({}, True),
        ({"BodyPartExamined": "STOMACH"}, False),
        ({"BodyPartExamined": "ESOPHAGUS", "StudyDescription": "EGD and colonoscopy"}, False),
        ({"BodyPartExamined": "COLON", "StudyDescription": "Gastroscopy"}, True),
        ({"SeriesDescription": "OGD", "StudyDescription": "OGD + Colonoscopy"}, False),
        ({"StudyDescription": "Gastroskopie"}, False),
        ({"StudyDescription": "Gastro- und Koloskopie"}, True),
        ({"StudyDescription": "Gastroscopy / coloscopie"}, True),
        ({"StudyDescription": "EGD/Flex Sig"}, True),
        ({"StudyDescription": "EGD/COLO"}, True),
        ({"StudyDescription": "ÖGD + Kolo"}, True),
        ({"StudyDescription": "Esofagogastroduodenoscopia e pancolonscopia"}, True),
        ({"StudyDescription": "Esophagoscopy and videocolonoscopy"}, True),
        ({"StudyDescription": "Gastroscopy, color enhanced"}, False),
        ({"StudyDescription": "Upper and lower GI endoscopy"}, True),
        ({"StudyDescription": "Gastroenterology endoscopy"}, True),
        ({"StudyDescription": "UPPER_GI_ENDOSCOPY"}, False),
    ],
)
def test_only_colonoscopy_is_analysed(values, analysed):
    assert (why_not_colonoscopy(header(**values), "PACS", Settings()) is None) is analysed


@pytest.mark.parametrize(
    ("settings", "analysed"),
    [
        ({"callers": [{"ae_title": "PACS", "analyse": False}]}, False),
        ({"callers": [{"ae_title": "OTHER", "analyse": False}]}, True),
        ({"routing": {"only_body_parts": ["colon"]}}, True),
        ({"routing": {"only_body_parts": ["RECTUM"]}}, False),
        ({"routing": {"only_descriptions": ["^screen"]}}, True),
        ({"routing": {"only_descriptions": ["surveillance"]}}, False),
        ({"routing": {"skip_descriptions": ["SCREENING"]}}, False),
    ],
)
def test_site_routes_by_sender_body_part_and_description(settings, analysed):
    read = header(BodyPartExamined="COLON", StudyDescription="Screening colonoscopy")
    assert (why_not_colonoscopy(read, "PACS", Settings(**settings)) is None) is analysed
