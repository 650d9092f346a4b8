"""Text as pixels, in any script. What no font of ours can draw is transliterated, never boxed."""

import re
import threading
import unicodedata
from dataclasses import dataclass
from functools import cache, lru_cache
from io import BytesIO

import noto_cjk_sans_jp_regular
import numpy as np
import pymupdf_fonts
from anyascii import anyascii
from PIL import Image, ImageDraw, ImageFont, features

from models.findings import Rgb

Colour = tuple[int, int, int]

# FreeType faces aren't safe to share between threads.
_LOCK = threading.RLock()
_WORD = re.compile(r"\S+(?: mm\b\S*)?")
_CJK = "cjk"
_NO_GLYPH = "\U0010ffff"


@dataclass(frozen=True)
class Style:
    size: int
    colour: Colour
    bold: bool = False

    @property
    def line_height(self) -> int:
        return round(self.size * 1.3)


@cache
def font_file(bold: bool) -> bytes:
    """FiraGO: Latin, Greek, Cyrillic, Arabic, Hebrew, Thai, Georgian and Devanagari."""
    return bytes(pymupdf_fonts.myfont("figbo" if bold else "figo"))


def is_plain(text: str) -> bool:
    """Whether our main font shows it rightly as one glyph after another, from left to right."""
    return text.isascii() or (not _needs_shaping(text) and _covers("regular", text))


def legible(text: str) -> str:
    """The text on one line, in its own script if we can draw that, or else in Latin letters."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    text = "".join(letter for letter in text if unicodedata.category(letter) != "Cc")
    if _needs_shaping(text):
        # Pillow can shape and reorder only where the system has FriBiDi.
        drawable = features.check_feature("raqm") and _covers("regular", text)
    else:
        drawable = is_plain(text) or _covers(_CJK, text)
    return text if drawable else anyascii(text)


@lru_cache(maxsize=4096)
def width(text: str, style: Style) -> int:
    with _LOCK:
        return round(_font_for(text, style).getlength(text))


def shorten(text: str, style: Style, room: int) -> str:
    """The text, cut with an ellipsis if it is wider than `room`."""
    if width(text, style) <= room:
        return text
    text = text[: len(text) * room // width(text, style) + 4]
    while text and width(text + "…", style) > room:
        text = text[:-1]
    return text.rstrip() + "…"


def wrap(text: str, style: Style, room: int) -> list[str]:
    lines: list[str] = []
    space, used = width(" ", style), room
    for word in _WORD.findall(legible(text)):
        word = shorten(word, style, room)
        if used + space + width(word, style) <= room:
            lines[-1] += f" {word}"
            used += space + width(word, style)
        else:
            lines.append(word)
            used = width(word, style)
    return lines


@lru_cache(maxsize=512)
def tile(text: str, style: Style, background: Colour) -> Rgb:
    """One line of legible text. Most lines recur from page to page, so they are drawn once."""
    image = Image.new("RGB", (width(text, style) + 2, style.line_height), background)
    with _LOCK:
        font = _font_for(text, style)
        ImageDraw.Draw(image).text((0, style.size), text, style.colour, font, anchor="ls")
    return np.asarray(image)


def _needs_shaping(text: str) -> bool:
    return not text.isascii() and any(
        unicodedata.bidirectional(letter) in ("R", "AL", "NSM")
        or unicodedata.category(letter) == "Mc"
        for letter in text
    )


def _font_for(text: str, style: Style) -> ImageFont.FreeTypeFont:
    shaped = _needs_shaping(text)
    face = ("bold" if style.bold else "regular") if shaped or is_plain(text) else _CJK
    return _font(face, style.size, shaped)


@cache
def _font(face: str, size: int, shaped: bool) -> ImageFont.FreeTypeFont:
    layout = ImageFont.Layout.RAQM if shaped else ImageFont.Layout.BASIC
    if face == _CJK:
        return ImageFont.truetype(str(noto_cjk_sans_jp_regular.FONT_PATH), size, 0, "", layout)
    return ImageFont.truetype(BytesIO(font_file(face == "bold")), size, 0, "", layout)


def _covers(face: str, text: str) -> bool:
    missing = _glyph(face, _NO_GLYPH)
    return all(letter.isascii() or _glyph(face, letter) != missing for letter in text)


@lru_cache(maxsize=4096)
def _glyph(face: str, letter: str) -> bytes:
    with _LOCK:
        return bytes(_font(face, 16, False).getmask(letter))
