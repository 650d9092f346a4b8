"""Read a laboratory's diagnosis. Every word must be known, or the whole text is not understood."""

import re
from collections.abc import Mapping

from service.clinical.terms import Histology
from service.errors import UserError

_POLYP = r"(?:polyps?|lesions?|adenomas?)"
# The first pattern that fits a place in the text takes it, so the longer phrases come first.
_TERMS: list[tuple[str, Histology]] = [
    (r"other neoplasm", Histology.OTHER_NEOPLASM),
    (r"lost or inadequate", Histology.INADEQUATE),
    (
        r"(?:adeno ?)?carcinomas?(?! in situ)|cancer|crc|malignant polyps?|adenoca",
        Histology.CANCER,
    ),
    (
        rf"(?:sessile |traditional )?serrated(?: {_POLYP}(?: ?/ ?{_POLYP})?)?"
        r"|ssa ?/ ?[pl]|ssp ?/ ?a|ss[lap]s?|ssap|ssld|tsas?",
        Histology.SERRATED,
    ),
    (
        r"(?:(?:tubular|tubulo ?villous|villous) )?adenom(?:as?|ata|atous)|tas?|tvas?|va",
        Histology.ADENOMA,
    ),
    (
        r"neuroendocrine(?: tumou?r| neoplasm)?|net|carcinoid|gist|lymphoma|leiomyoma|lipoma"
        r"|granular cell tumou?r|ganglioneuroma|perineurioma",
        Histology.OTHER_NEOPLASM,
    ),
    (r"hyperplastic|metaplastic|hpp?s?|mvhp|gchp", Histology.HYPERPLASTIC),
    (
        r"inflammatory(?: pseudo ?polyps?)?|pseudo ?polyps?|granulation tissue|inflammation"
        r"|mucosal prolapse",
        Histology.INFLAMMATORY,
    ),
    (
        r"(?:within )?normal(?: limits)?|unremarkable|nad|lymphoid (?:aggregates?|follicles?)"
        r"|benign (?:colonic |colorectal |rectal )?mucosa"
        r"|no (?:significant |diagnostic |(?:path|hist)ologic(?:al)? )*abnormalit(?:y|ies)",
        Histology.NORMAL,
    ),
    (
        r"(?:inadequate|insufficient|unsatisfactory)(?: tissue| specimen| material)?"
        r"(?: for (?:diagnosis|assessment))?|lost|not (?:retrieved|recovered|received)"
        r"|non ?diagnostic|no (?:tissue|specimen)(?: received| present)?"
        r"|(?:fa?ecal|vegetable) (?:material|matter)(?: only)?",
        Histology.INADEQUATE,
    ),
]
_TERM = re.compile("|".join(rf"\b({pattern})\b" for pattern, _ in _TERMS))
_GRADE = r"(?:(?:low|high) grade |mild |moderate |severe |cytologic(?:al)? )*"
_DYSPLASIA = (
    rf"{_GRADE}(?:dysplasia|dysplastic|(?:intraepithelial )?neoplasia)|[lh]gd|[lh]gien"
    r"|(?:adeno)?carcinoma in situ"
)
_FEARED = rf"(?:{_DYSPLASIA}|(?:invasive )?(?:malignancy|carcinoma|cancer)|invasion|atypia)"
_DENIABLE = rf"(?:{_FEARED}|adenomas?|adenomatous (?:changes?|tissue)|serrated features)"
_DENIAL = re.compile(
    rf"\b(?:no|without|negative for|free of)(?: evidence of| sign of)? {_DENIABLE}"
    rf"(?:(?:, {_DENIABLE})*,? (?:or|nor) {_DENIABLE}|(?: and | ?/ ?){_FEARED})*"
    r"(?: (?:is |are )?(?:seen|identified|present|found))?\b|\bnon ?dysplastic\b"
)
_FILLER = re.compile(
    r"\b(?:polyps?|polypoid|lesions?|mucosal?|tissue|specimen|biops(?:y|ies)|polypectomy|fragments?"
    r"|colon|colonic|colorectal|large (?:bowel|intestine)|rectum|rectal|sigmoid|rectosigmoid"
    r"|descending|transverse|ascending|ca?ecum|ca?ecal|(?:hepatic|splenic) flexure"
    r"|benign|small|diminutive|sessile|pedunculated|flat|microvesicular|goblet cell(?: rich)?"
    r"|tubular|tubulo ?villous|villous|(?:low|high) grade|invasive|intramucosal|mucinous"
    r"|(?:well|moderately|poorly) differentiated|arising|chronic|acute|mild|focal|prominent"
    r"|(?:in)?completely (?:excised|resected)|margins? (?:clear|free)|consistent|type|changes?"
    r"|a|an|the|of|with|and|in|x|one|two|three|multiple|mm|cm|x?\d+(?:mm|cm)?|s)\b|[,;:./()+&]"
)
_NOT_YET = re.compile(r"(?:results? |report )?(?:pending|awaited|to follow|in progress)|n/a|null|")


class Vocabulary:
    """The usual words and a site's own, each of which stands for a usual one."""

    def __init__(self, synonyms: Mapping[str, str]) -> None:
        for own, usual in synonyms.items():
            if not _plain(own) or _read(_plain(usual)) is None:
                raise UserError(
                    f"The synonym {own!r} stands for {usual!r}, which is no term that we know. "
                    f"Use one of: {', '.join(Histology)}."
                )
        self._synonyms = {_plain(own): _plain(usual) for own, usual in synonyms.items()}
        longest_first = sorted(self._synonyms, key=len, reverse=True)
        self._own = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)")
        self._known: dict[str, Histology | None] = {}

    def read(self, text: str) -> Histology | None:
        """The gravest diagnosis that the text makes, or None if any of it is not understood."""
        if text not in self._known:
            plain = _plain(text)
            if self._synonyms:
                plain = self._own.sub(lambda match: self._synonyms[match[0]], plain)
            self._known[text] = _read(plain)
        return self._known[text]

    def require(self, text: str) -> Histology:
        if histology := self.read(text):
            return histology
        raise UserError(
            f"The result {text!r} is not understood. Use one of: {', '.join(Histology)}."
        )


def is_pending(text: str) -> bool:
    """The cell holds no result yet."""
    return bool(_NOT_YET.fullmatch(_plain(text).strip(".")))


def _plain(text: str) -> str:
    return " ".join(re.sub(r"[-‐‑–—_]", " ", text.casefold().replace("\n", " ; ")).split())


def _read(text: str) -> Histology | None:
    text = _DENIAL.sub(" ; ", text)
    text, dysplasia = re.subn(rf"\b(?:{_DYSPLASIA})\b", " ; ", text)
    found = {_TERMS[(match.lastindex or 1) - 1][1] for match in _TERM.finditer(text)}
    rest = _TERM.sub(" ; ", text)
    if _FILLER.sub("", rest).strip():
        return None
    gravest = max(found, key=lambda histology: histology.gravity, default=None)
    if gravest and gravest.is_neoplastic:
        return gravest
    if dysplasia:
        return Histology.OTHER_NEOPLASM
    # These describe a neoplasm, and a polyp that was lost may have been one.
    if re.search(r"tubul|villous|grade|invasive|intramucosal|mucinous|differentiated", rest):
        return None
    return None if Histology.INADEQUATE in found and len(found) > 1 else gravest
