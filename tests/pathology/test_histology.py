import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.clinical.terms import Histology
from service.errors import UserError
from service.pathology.histology import Vocabulary

KNOWN = {
    Histology.ADENOMA: [
        "TA",
        "Tubular adenoma",
        "TUBULO-VILLOUS ADENOMA WITH HIGH-GRADE DYSPLASIA",
        "Adenomatous polyp, LGD",
        "Sigmoid colon, polypectomy: tubular adenoma; negative for high grade dysplasia.",
        "Hyperplastic polyp and tubular adenoma",
        "HP x2, TA x1",
        "no dysplasia, adenoma",
        "Adenoma with carcinoma in situ",
    ],
    Histology.SERRATED: [
        "SSL",
        "SSA/P",
        "Sessile serrated adenoma/polyp",
        "Sessile serrated lesion without dysplasia",
        "Traditional serrated adenoma",
        "serrated polyp, hyperplastic type",
    ],
    Histology.HYPERPLASTIC: [
        "HP",
        "hyperplastic",
        "Hyperplastic polyp(s)",
        "Hyperplastic polyp, no adenoma seen",
        "Hyperplastic polyp. Negative for dysplasia and malignancy.",
        "Microvesicular hyperplastic polyp, no evidence of adenoma, dysplasia or carcinoma",
    ],
    Histology.NORMAL: [
        "Normal mucosa",
        "Lymphoid aggregate",
        "Colonic mucosa with no significant abnormality",
    ],
    Histology.INFLAMMATORY: ["Inflammatory polyp", "pseudopolyp"],
    Histology.INADEQUATE: ["Specimen lost", "not retrieved", "Insufficient for diagnosis"],
    Histology.OTHER_NEOPLASM: ["Neuroendocrine tumour", "Hyperplastic polyp with dysplasia"],
    Histology.CANCER: ["Invasive adenocarcinoma arising in a tubular adenoma", "cancer"],
    None: [
        "no adenoma seen",
        "negative for adenoma",
        "adenoma: no",
        "adenoma not seen",
        "non-adenomatous",
        "not hyperplastic",
        "no hyperplastic polyp",
        "HP?",
        "HP vs SSL",
        "hyperplastic polyp, cannot exclude SSL",
        "hyperplastic or serrated",
        "probably hyperplastic",
        "hyperplastic polyp, indefinite for dysplasia",
        "hyperplastic polyp with villous change",
        "hyperplastic polyp; one specimen lost",
        "abnormal mucosa",
        "benign",
        "polyp",
        "see comment",
    ],
}


@pytest.mark.parametrize(
    ("text", "expected"), [(text, result) for result, texts in KNOWN.items() for text in texts]
)
def test_diagnosis_is_read_or_left_to_a_person(text, expected):
    assert Vocabulary({}).read(text) is expected


@pytest.mark.parametrize("histology", Histology)
def test_our_own_words_read_as_themselves(histology):
    assert Vocabulary({}).read(histology.value) is histology


@given(
    st.sampled_from([*KNOWN[Histology.HYPERPLASTIC], *KNOWN[Histology.NORMAL]]),
    st.sampled_from([", ", "; ", " and ", " with ", "\n", " + ", ". "]),
    st.sampled_from([*KNOWN[Histology.ADENOMA], *KNOWN[Histology.SERRATED]]),
    st.booleans(),
)
def test_a_neoplasm_is_never_lost_beside_a_harmless_diagnosis(harmless, joint, neoplasm, first):
    read = Vocabulary({}).read(joint.join((harmless, neoplasm)[:: 1 if first else -1]))
    assert read is None or read.is_neoplastic


def test_site_synonyms_stand_for_usual_words():
    vocabulary = Vocabulary({"tubuläres Adenom": "adenoma", "M-72040": "hyperplastic"})
    assert vocabulary.read("Tubuläres Adenom, LGD") is Histology.ADENOMA
    assert vocabulary.read("M-72040") is Histology.HYPERPLASTIC
    assert vocabulary.read("kein tubuläres Adenom") is None
    with pytest.raises(UserError, match="harmless"):
        Vocabulary({"ok": "harmless"})
