"""The coded concepts that results use. What no standard scheme has is in our private one."""

from pydicom.sr.coding import Code

from models.findings import Light
from service.clinical.terms import Site

PRIVATE = "99COLOSIGHT"


def _dcm(value: str, meaning: str) -> Code:
    return Code(value, "DCM", meaning)


def _sct(value: str, meaning: str) -> Code:
    return Code(value, "SCT", meaning)


def _own(value: str, meaning: str) -> Code:
    return Code(value, PRIVATE, meaning)


MEASUREMENT_REPORT = _dcm("126000", "Imaging Measurement Report")
IMAGING_REPORT = Code("18748-4", "LN", "Diagnostic Imaging Report")
OF_INTEREST = _dcm("113000", "Of Interest")
REJECTED = _dcm("113001", "Rejected for Quality Reasons")
KEY_OBJECT_DESCRIPTION = _dcm("113012", "Key Object Description")

PROCEDURE_REPORTED = _dcm("121058", "Procedure reported")
IMAGING_PROCEDURE = _sct("363679005", "Imaging procedure")
COLONOSCOPY = _sct("73761001", "Colonoscopy")
IMAGING_MEASUREMENTS = _dcm("126010", "Imaging Measurements")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
MEASUREMENT_GROUP = _dcm("125007", "Measurement Group")
TRACKING_IDENTIFIER = _dcm("112039", "Tracking Identifier")
TRACKING_UID = _dcm("112040", "Tracking Unique Identifier")
IMAGE_REGION = _dcm("111030", "Image Region")
# The Stone viewer finds an outline's image only under this name.
ORIGINAL_SOURCE = _dcm("111040", "Original Source")
SOURCE_IMAGE = _dcm("121322", "Source image for image processing operation")

FINDING = _dcm("121071", "Finding")
POLYP = _sct("68496003", "Polyp of colon")
TUMOUR = _sct("126838000", "Neoplasm of colon")
FINDING_SITE = _sct("363698007", "Finding Site")
POLYP_SIZE = _sct("373197004", "Polyp size, largest dimension")
CERTAINTY = _dcm("111012", "Certainty of Finding")
IMPRESSION = _dcm("121073", "Impression")
COMMENT = _dcm("121106", "Comment")
YES_OR_NO = {True: _sct("373066001", "Yes"), False: _sct("373067005", "No")}

MILLIMETRE = Code("mm", "UCUM", "mm")
PERCENT = Code("%", "UCUM", "Percent")
# OHIF prints a unit's code after its value, where the unit "1" would read as a digit.
LESION_UNIT = Code("{lesion}", "UCUM", "lesion")
SCORE_UNIT = Code("{score}", "UCUM", "score")

SITES: dict[str, Code] = {
    Site.RECTUM: _sct("34402009", "Rectum"),
    Site.RECTOSIGMOID: _sct("49832006", "Rectosigmoid junction"),
    Site.SIGMOID: _sct("60184004", "Sigmoid colon"),
    Site.DESCENDING: _sct("32622004", "Descending colon"),
    Site.SPLENIC_FLEXURE: _sct("72592005", "Splenic flexure of colon"),
    Site.TRANSVERSE: _sct("485005", "Transverse colon"),
    Site.HEPATIC_FLEXURE: _sct("48338005", "Hepatic flexure of colon"),
    Site.ASCENDING: _sct("9040008", "Ascending colon"),
    Site.CAECUM: _sct("32713005", "Cecum"),
    Site.ILEUM: _sct("85774003", "Terminal ileum"),
    Site.ANAL_CANAL: _sct("34381000", "Anal canal"),
}

LESION = _own("LESION", "Lesion")
LESION_NUMBER = _own("LESION-NUMBER", "Lesion number")
WEIGHTS = _own("WEIGHTS", "Weights and thresholds")
SEEN_IN = _own("SEEN-IN", "Seen in")
COVERAGE = _own("COVERAGE", "Captures analysed")
GAP = _own("NOT-ANALYSED", "Not analysed")
REVISION = _own("REVISION", "Revision")
APPEARANCE = _own("APPEARANCE", "Appearance of the lesion")
VIEW_ALONE = _own("VIEW-ALONE", "Appearance in this view alone")
APPEARANCES = {
    True: _own("NEOPLASTIC", "Neoplastic appearance"),
    False: _own("NON-NEOPLASTIC", "Non-neoplastic appearance"),
    None: _own("NOT-TYPED", "Not typed"),
}
P_NEOPLASTIC = _own("P-NEOPLASTIC", "Probability of neoplasia")
NICE = _own("NICE", "NICE-style type")
NICE_TYPES = {number: _own(f"NICE-{number}", f"NICE-style type {number}") for number in (1, 2, 3)}
CONFIDENCE = _own("CONFIDENCE", "Confidence of the call")
CONFIDENCES = {True: _own("HIGH", "High confidence"), False: _own("LOW", "Low confidence")}
LIGHT = _own("LIGHT", "Light")
LIGHTS = {
    Light.WHITE: _own("WHITE", "White light"),
    Light.ENHANCED: _own("ENHANCED", "Enhanced light"),
}
LEAVE_FLAG = _own("LEAVE-FLAG", "Diagnose-and-leave flag")
LEAVE_VERDICT = _own("LEAVE-VERDICT", "Diagnose-and-leave verdict")
LEAVE_CRITERION = _own("LEAVE-CRITERION", "Diagnose-and-leave criterion")
LEAVE_EVIDENCE = _own("LEAVE-EVIDENCE", "Diagnose-and-leave evidence")
MALIGNANCY = _own("MALIGNANCY", "Malignancy assessment")
# Keyed by whether the weights are a demonstration, so that the caveat travels with the bare value.
MALIGNANCY_SCORE = {
    False: _own("THETA", "Malignancy score"),
    True: _own("THETA-DEMO", "Malignancy score (demonstration model, not trained on pathology)"),
}
MALIGNANCY_FLAG = {
    False: _own("REVIEW", "Malignancy flag"),
    True: _own("REVIEW-DEMO", "Malignancy flag (demonstration model, not trained on pathology)"),
}
