import io
from datetime import date, datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.clinical.terms import Histology, Site
from service.errors import UserError
from service.pathology.histology import Vocabulary
from service.pathology.rows import DateOrder, RowError, date_order, read_row
from service.pathology.sheets import MAX_BYTES, read_table

CLEAN = """accession,patient_id,procedure_date,lesion,jar,site,size_mm,histology
007,Ø1,2026-03-14,1,A,rectum,3.5,"Hyperplastic polyp, benign"
,Ø2,2026-03-02,,,sigmoid colon,4,TA
"""


def rows(content, order=None):
    lines = read_table(content.encode() if isinstance(content, str) else content, "lab").lines
    return [read_row(line, Vocabulary({}), order or date_order(lines)) for line in lines]


def workbook(*lines, merge=None):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Nothing but notes"])
    sheet = book.create_sheet("Results")
    for line in lines:
        sheet.append(line)
    if merge:
        sheet.merge_cells(merge)
    book.save(saved)
    return saved.getvalue()


def test_clean_file_is_read():
    first, second = rows(CLEAN)
    assert (first.reference, first.label, first.numbers) == (
        ("007", "Ø1", date(2026, 3, 14)),
        "A",
        (1,),
    )
    assert (first.site, first.size_mm, first.histology) == (
        Site.RECTUM,
        3.5,
        Histology.HYPERPLASTIC,
    )
    assert (second.reference, second.numbers) == (("", "Ø2", date(2026, 3, 2)), ())


EUROPEAN = """Pathology, March\r
\r
Accession No.;MRN;Procedure Date;Lesion #;Jar;Site;Size (mm);Size;Diagnosis\r
007;Ø1;14.03.2026;1;A;Rectum;3,5;2;Hyperplastic polyp, benign\r
;;;;;;;;\r
Accession No.;MRN;Procedure Date;Lesion #;Jar;Site;Size (mm);Size;Diagnosis\r
;Ø2;02.03.2026;;;SIGMOID;4 mm;9;TA\r
"""
SAME = {
    "windows": EUROPEAN.encode("cp1252"),
    "utf-16 with tabs": EUROPEAN.replace(";", "\t").encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "month first": CLEAN.replace("2026-03-14", "3/14/26").replace("2026-03-02", "3/2/26 09:30"),
    "day first": CLEAN.replace("2026-03-14", "14/03/2026").replace("2026-03-02", "02/03/2026"),
    "month names": CLEAN.replace("2026-03-14", "14-Mar-2026").replace("2026-03-02", "20260302"),
    "centimetres": CLEAN.replace("size_mm", "Size (cm)")
    .replace("3.5", "0.35")
    .replace(",4,", ",.4,"),
    "exponents and wide letters": CLEAN.replace("3.5", "3.5E+00").replace("rectum", "ｒｅｃｔｕｍ"),
    "guarded zeros": CLEAN.replace("007", '="007"'),
    "excel": workbook(
        ["Pathology, March"],
        CLEAN.splitlines()[0].split(","),
        ["007", "Ø1", datetime(2026, 3, 14), 1, "A", "rectum", 3.5, "Hyperplastic polyp, benign"],
        [None, "Ø2", 46083, None, None, "sigmoid", 4, "TA"],
    ),
}


@pytest.mark.parametrize("saved", SAME)
def test_file_as_people_save_it_reads_like_the_clean_one(saved):
    assert rows(SAME[saved]) == rows(CLEAN)


def test_merged_accession_cell_holds_for_each_of_its_rows():
    content = workbook(["accession", "histology"], [1234, "HP"], [None, "TA"], merge="A2:A3")
    assert [row.reference.accession for row in rows(content)] == ["1234", "1234"]


@pytest.mark.parametrize("written", ["01/02/2026", "01 02 2026", "Fri 01/02/26", "9:30 1-2-2026"])
def test_ambiguous_date_is_refused_unless_its_order_is_given(written):
    content = f"patient_id,procedure_date,histology\nP,{written},HP"
    with pytest.raises(RowError, match="day first or month first"):
        rows(content)
    assert rows(content, DateOrder.MONTH_FIRST)[0].reference.day == date(2026, 1, 2)
    assert rows(content, DateOrder.DAY_FIRST)[0].reference.day == date(2026, 2, 1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("A,,,hyperplastic, with adenoma", "more cells"),
        (",P,March 2026,HP", "no date"),
        (",P,31/02/2026,HP", "no date"),
        (",P,,HP", "no examination"),
        ("1.23E+11,,,HP", "rounded"),
        pytest.param(f"{'A' * 300},,,HP", "256 characters", id="long accession"),
    ],
)
def test_bad_row_is_refused_with_its_cause(line, cause):
    with pytest.raises(RowError, match=cause):
        rows(f"accession,patient_id,procedure_date,histology\n{line}")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no header"),
        (b"patient_id,histology\nP,HP", "no header"),
        (b"accession,histology,Histology\nA,HP,TA", "two columns"),
        (b'accession,histology\nA,"HP\nB,TA\n', "never closed"),
        (SAME["excel"][:900], "can't be read"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "can't be read"),
        (bytes(MAX_BYTES + 1), "over 32 MiB"),
    ],
    ids=range(7),
)
def test_bad_file_is_refused_with_its_cause(content, cause):
    with pytest.raises(UserError, match=cause):
        rows(content)


@given(st.lists(st.text('0123456789-/.,:"eEm Tx\n\0é', max_size=12), min_size=8, max_size=8))
def test_any_cells_give_a_row_or_a_message(cells):
    try:
        found = rows(CLEAN.splitlines()[0] + "\n" + ",".join(cells))
    except (UserError, RowError):
        return
    assert all(row is None or row.reference.accession or row.reference.day for row in found)
