import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.clinical.notes import read_exclusions, read_note, read_regions
from service.clinical.terms import Exclusion, Site

SIGMOID, RECTUM = Site.SIGMOID, Site.RECTUM


@pytest.mark.parametrize(
    ("text", "site", "size"),
    [
        ("sigmoid 4mm", SIGMOID, 4),
        ("Rectum, 0,3 cm", RECTUM, 3),
        ("SIGMOID_4MM", SIGMOID, 4),
        ("sigmoid4mm", SIGMOID, 4),
        ("recto-sigmoid 4.5 mm", Site.RECTOSIGMOID, 4.5),
        ("Sigma 4,5 mm", SIGMOID, 4.5),
        ("rectal polyp #2 3mm", RECTUM, 3),
        ("sigmoid 4-6mm", SIGMOID, 6),
        ("sigmoid 12 x 4 mm", SIGMOID, 12),
        ("sigmoid 8mm x 4mm", SIGMOID, 8),
        ("sigmoid 4mm x 12mm", SIGMOID, 12),
        ("sigmoid 4mm x 12", SIGMOID, None),
        ("sigmoid 5mm-8", SIGMOID, None),
        ("sigmoid 1.2 cm", SIGMOID, 12),
        ("sigmoid <5mm", SIGMOID, 5),
        ("sigmoid at 25 cm, 4 mm", SIGMOID, 4),
        ("rectum, 8 cm from the anal verge, 3 mm", RECTUM, 3),
        ("sigmoid 30cm", SIGMOID, None),
        ("sigmoid >5mm", SIGMOID, None),
        ("sigmoid, larger than 5 mm", SIGMOID, None),
        ("sigmoid 5mm+", SIGMOID, None),
        ("sigmoid 6 1/2 mm", SIGMOID, None),
        ("sigmoid 4", SIGMOID, None),
        ("sigmoid 0 mm", SIGMOID, None),
        ("sigmoid 4 mm and 9 mm", SIGMOID, 9),
        ("sigmoid 4 mm; then 9 mm", SIGMOID, None),
        ("sigmoid, 2 mm forceps", SIGMOID, None),
        ("sigmoid 1.5 cm x 4 mm", SIGMOID, None),
        ("sigmoid? 4mm", None, None),
        ("not sigmoid", None, None),
        ("proximal to sigmoid 4mm", None, 4),
        ("descending/sigmoid junction 4mm", None, 4),
        ("sigmoidoscopy 4mm", None, 4),
        ("Caecum 3 mm", Site.CAECUM, 3),
        ("COLON", None, None),
    ],
)
def test_comment_gives_site_and_size_or_leaves_them_unknown(text, site, size):
    note = read_note(text)
    assert (note.site, note.size_mm) == (site, size)


@given(st.integers(51, 999), st.sampled_from(".,"), st.sampled_from(["", " "]), st.booleans())
def test_large_polyp_never_reads_as_diminutive(tenths, point, gap, in_cm):
    written = f"{tenths / 100:g}{gap}cm" if in_cm else f"{tenths / 10:g}{gap}mm"
    assert read_note(f"sigmoid {written.replace('.', point)}").size_mm in (None, tenths / 10)


def test_region_counts_only_where_it_varies():
    def sites(*parts):
        return [note.site for note in read_regions(parts, [[]] * len(parts))]

    assert sites("RECTUM") == [None]
    assert sites("RECTUM", "RECTUM", "") == [None] * 3
    assert sites("COLON", "SIGMOID", "") == [None, SIGMOID, None]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Crohn's disease", {Exclusion.IBD}),
        ("No symptoms, ulcerative colitis", {Exclusion.IBD}),
        ("no bleeding in known UC", {Exclusion.IBD}),
        ("rule out IBD", {Exclusion.IBD}),
        ("K51.90", {Exclusion.IBD}),
        ("hereditary non-polyposis", {Exclusion.LYNCH}),
        ("Serrated polyposis; s/p colon cancer", {Exclusion.POLYPOSIS, Exclusion.EARLIER_CANCER}),
        ("screening after resected rectal cancer", {Exclusion.EARLIER_CANCER}),
        ("Family history of polyps\nCarcinoma of the sigmoid", {Exclusion.EARLIER_CANCER}),
        ("No history of IBD", set()),
        ("Colorectal cancer screening", set()),
        ("Family history of colon cancer", set()),
    ],
)
def test_exclusions_are_found_in_free_text(text, expected):
    assert read_exclusions(text) == expected
