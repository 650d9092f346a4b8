"""Read site, size and exclusions from what people write. Conflicting or unclear text is unknown."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from service.clinical.terms import Exclusion, Site

LARGEST_MM = 300
"""No lesion is larger: such a number is a slip."""

_SITES = {
    Site.RECTOSIGMOID: r"re[ck]to[ -]?sigm(?:oid|oide|oideum|a)|rsj",
    Site.RECTUM: r"re[ck]t(?:um|al|o)",
    Site.SIGMOID: r"sigm(?:oid|oide|oides|oideum|a)?(?:colon)?",
    Site.DESCENDING: r"desc(?:ending|endens)?(?:colon)?",
    Site.SPLENIC_FLEXURE: r"splenic(?: ?flexure)?|left (?:colic )?flexure",
    Site.TRANSVERSE: r"transvers(?:e|um)(?:colon)?",
    Site.HEPATIC_FLEXURE: r"hepatic(?: ?flexure)?|right (?:colic )?flexure",
    Site.ASCENDING: r"asc(?:ending|endens)?(?:colon)?",
    Site.CAECUM: r"(?:ileo-?)?(?:c[ao]?e|zä|zoe)[ck](?:um|al)|icv|appendi(?:x|ceal)",
    Site.ILEUM: r"ileum|ileal",
    Site.ANAL_CANAL: r"anal ?canal|anus",
}
_SITE = re.compile("|".join(rf"\b(?P<{s.name}>{words})\b" for s, words in _SITES.items()))
# SNOMED CT, and the SNOMED RT codes that older towers still send.
_CODES = {
    code: site
    for site, codes in {
        Site.RECTUM: ("34402009", "T-59600"),
        Site.RECTOSIGMOID: ("49832006", "81922002"),
        Site.SIGMOID: ("60184004", "T-59470"),
        Site.DESCENDING: ("32622004", "T-59460"),
        Site.SPLENIC_FLEXURE: ("72592005",),
        Site.TRANSVERSE: ("485005", "T-59440"),
        Site.HEPATIC_FLEXURE: ("48338005",),
        Site.ASCENDING: ("9040008", "T-59420"),
        Site.CAECUM: ("32713005", "T-59100"),
    }.items()
    for code in codes
}
_HEDGE = re.compile(r"\?|\b(?:not|no|or|vs|possibl[ey]|probabl[ey]|maybe|likely|unsure|unclear)\b")
_ELSEWHERE = re.compile(
    r"\b(?:near|above|beyond|past|before|after|from|towards?|(?:proximal|distal|next) to"
    r"|(?:right|left|proximal)(?:[ -]sided?)? (?:hemi)?colon)\b"
)
_NUMBER = r"\d*[.,]?\d+"
_UNIT = r"(?:mm|cm|millimet(?:er|re)s?|centimet(?:er|re)s?)"
_DISTANCE = re.compile(
    rf"(?:\bat|@) ?{_NUMBER} ?cm\b(?: (?:from|ab)\b(?: the)? an(?:us|o|al verge))?"
    rf"|{_NUMBER} ?cm (?:from|ab)\b(?: the)? (?:an(?:us|o|al verge)|entry)|(?<![\d.,])\d\d+ ?cm\b"
)
_SIZE = re.compile(
    rf"(?<![\d.,])((?:{_NUMBER} ?(?:{_UNIT} ?)?(?:[x×*~–-]|to|by|and|,) ?){{0,3}}{_NUMBER})"
    rf"[ -]?({_UNIT})\b"
)
_NOT_THE_SIZE = re.compile(
    r"[>≥+]|\d ?[/⁄] ?\d|\b(?:over|more|least|larger|greater|bigger|margin|forceps|snare|cap"
    r"|clip|stalk|residual|remnant|fragments?)\b"
    # In "4mm x 12" the 12 may be a second side, or a count.
    rf"|{_UNIT} ?(?:[x×*~–-]|to|by) ?(?>{_NUMBER})(?![ -]?{_UNIT})"
)
_EXCLUSIONS = {
    Exclusion.IBD: r"ibd|uc|ced|crohns?|inflammatory bowel|pancolitis|colitis ulcerosa"
    r"|(?:ulcerative|indeterminate) (?:\w*colitis|procti\w+|proctosigmoiditis)|k5[01](?:\.?\d+)?",
    Exclusion.LYNCH: r"lynch|hnpcc|hereditary non[ -]?polyposis|mlh1|msh[26]|pms2",
    Exclusion.POLYPOSIS: r"(?<!non-)(?<!non )polyposis|a?fap|sps|mutyh|peutz|gardner|cowden",
    Exclusion.EARLIER_CANCER: r"crc|c(?:18|19|20)(?:\.\d)?|z85\.?0[34]\d?"
    r"|(?:colorectal|colon|colonic|rectal|bowel|sigmoid|ca?ecal) (?:cancer|ca|\w*carcinoma)"
    r"|(?:cancer|ca|\w*carcinoma|malignant neoplasm)(?: of| in)?(?: the)?(?: \w+)? "
    r"(?:colon|rectum|bowel|sigmoid|ca?ecum)",
}
_DENIED = re.compile(
    r"\b(?:no|without|denies|negative for)(?: (?:known|personal|prior|previous|history|hx|of))* $"
)
# Nearly every referral mentions colorectal cancer. These say that it isn't the patient's own.
_OTHERS_CANCER = re.compile(
    r"\b(?:family|fh|fhx|mother|father|sister|brother|parent|sibling|relative|screening|risk)\b"
)
_OWN_CANCER = re.compile(
    r"\b(?:personal|previous|prior|earlier|after|post|s/p|resect\w*|treated|follow)\b"
    r"|(?<!family )\b(?:history|hx|h/o)\b"
)


class Note(NamedTuple):
    """Every site and size that some text names. None stands for one that is unclear."""

    sites: frozenset[Site | None] = frozenset()
    sizes_mm: frozenset[float | None] = frozenset()

    @property
    def site(self) -> Site | None:
        named = {site for site in self.sites if site}
        if None in self.sites or not all(a.agrees_with(b) for a in named for b in named):
            return None
        return min(named, key=lambda site: site is Site.RECTOSIGMOID, default=None)

    @property
    def size_mm(self) -> float | None:
        return next(iter(self.sizes_mm)) if len(self.sizes_mm) == 1 else None


def combine(notes: Iterable[Note]) -> Note:
    distinct = set(notes)
    return Note(
        frozenset().union(*(note.sites for note in distinct)),
        frozenset().union(*(note.sizes_mm for note in distinct)),
    )


@lru_cache(maxsize=4096)
def read_note(text: str) -> Note:
    """Such as `sigmoid 4mm` or `Rectum, 0,3 cm`. Of `3-4 mm` or `4 x 3 mm`, the larger counts."""
    text = " ".join(_DISTANCE.sub(" ", _plain(text)).split())
    sites: set[Site | None] = {
        Site[str(match.lastgroup)] for match in _SITE.finditer(re.sub(r"\d", " ", text))
    }
    sizes = {_millimetres(*match.groups()) for match in _SIZE.finditer(text)}
    hedged = _HEDGE.search(text)
    if (sites and hedged) or _ELSEWHERE.search(text):
        sites.add(None)
    if sizes and (hedged or _NOT_THE_SIZE.search(text)):
        sizes.add(None)
    return Note(frozenset(sites), frozenset(sizes))


def read_size(text: str, unit: str) -> float | None:
    """A size that stands alone, in `unit` unless it names its own."""
    # With nothing around it, a comma between digits can only be a decimal one.
    text = re.sub(r"^(\d+),(\d\d?)\b(?!,)", r"\1.\2", text.strip())
    with suppress(ValueError):
        text = f"{float(text):f}"
    if text.startswith("-"):
        return None
    return read_note(f"{text} {unit}" if text[-1:].isdigit() else text).size_mm


def read_regions(
    body_parts: Sequence[str], regions: Sequence[Sequence[Sequence[str]]]
) -> list[Note]:
    """What each capture's BodyPartExamined and region codes say of its site.

    Towers stamp one region on a whole study, wherever the scope is. So an attribute counts only
    where it takes different values within the study.
    """
    by_part = [read_note(part) if part else None for part in body_parts]
    by_code = [combine(map(_coded, codes)) if codes else None for codes in regions]
    varying = [column for column in (by_part, by_code) if len(set(column) - {None}) > 1]
    if not varying:
        return [Note()] * len(body_parts)
    return [combine(filter(None, notes)) for notes in zip(*varying, strict=True)]


@lru_cache(maxsize=4096)
def read_exclusions(text: str) -> frozenset[Exclusion]:
    """A suspicion excludes too. Only a plain denial, or another person's cancer, doesn't."""
    found = set()
    for clause in re.split(r"[\n;,]|\.\s| and | but | with ", text.casefold()):
        clause = _plain(clause)
        for exclusion, words in _EXCLUSIONS.items():
            for match in re.finditer(rf"\b(?:{words})\b", clause):
                not_own = _OTHERS_CANCER.search(clause) and not _OWN_CANCER.search(clause)
                if exclusion is Exclusion.EARLIER_CANCER and not_own:
                    continue
                if not _DENIED.search(clause, max(0, match.start() - 60), match.start()):
                    found.add(exclusion)
    return frozenset(found)


def _plain(text: str) -> str:
    return " ".join(text.casefold().replace("_", " ").replace("^", " ").split())


def _coded(code: Sequence[str]) -> Note:
    _, value, meaning = code
    known = Note(frozenset({_CODES[value]})) if value in _CODES else Note()
    return combine((known, Note(read_note(meaning).sites)))


def _millimetres(numbers: str, unit: str) -> float | None:
    # "Polyp 1,4 mm" may be lesion 1 of 4 mm, and "1,000" is no decimal. Nobody sizes that finely.
    if "cm" in numbers and unit[0] != "c":
        return None
    if unit[0] == "m" and re.search(r"\d,(?![05]\b)\d", numbers):
        return None
    largest = max(float(number.replace(",", ".")) for number in re.findall(_NUMBER, numbers))
    size = round(largest * (10 if unit[0] == "c" else 1), 2)
    return size if 1 <= size <= LARGEST_MM else None
