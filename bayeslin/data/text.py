"""Signs that a text column is not the set of categories that it would be read as."""

import re
import unicodedata
from typing import Any

import numpy as np

from bayeslin._common import Array
from bayeslin.errors import DataError

_SIGN, _CURRENCY = r"[-+\u2212<>~(]?", r"(?:[$\u20ac\u00a3\u00a5]|USD|EUR|GBP)?"
NUMBER = re.compile(
    rf"\s*{_SIGN}\s*{_CURRENCY}\s*{_SIGN}[.,]?\d[\d.,'\u2019_\s]*(?:[eE][-+]?\d+)?"
    rf"\s*%?{_CURRENCY}[-)]?\s*"
)
QUANTITY = re.compile(r"\s*-?\d[\d.,]*\s*[^\d\s]{1,6}\s*")  # a number with its unit, as "12 kg"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    r"\s*(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?:\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[T :].*)?",
    re.IGNORECASE,
)
MARK = re.compile(r"[\W_]*(?:n/?a|nan|null|none|missing)?[\W_]*", re.IGNORECASE)  # for "no value"
FEWEST_IDENTIFIERS = 8  # below this, a few typed rows may well have a level each
MOST_QUANTITY_LEVELS = 10  # a few doses, as "5mg" and "10mg", are fair categories
DECLARE = "If these really are categories, give the column a categorical type."


def check_text_column(name: str, codes: Array, levels: tuple[Any, ...]) -> None:
    counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(levels))
    texts = [str(level) for level in levels]

    def matching(pattern: re.Pattern[str]) -> Array:
        return np.array([bool(pattern.fullmatch(text)) for text in texts])

    filled = ~matching(MARK)

    def mostly(matches: Array) -> bool:
        """By rows or by levels, among those that hold a value."""
        by_rows = 2 * counts[matches].sum() > counts[filled].sum()
        return bool(by_rows or 2 * matches.sum() > filled.sum())

    if mostly(dates := matching(DATE)):
        raise DataError(
            f"Column {name!r} holds dates or times as text, such as {levels[dates.argmax()]!r}. A "
            f"model needs numbers: convert them to, say, days since a start. {DECLARE}"
        )
    numbers = matching(NUMBER)
    if mostly(numbers) or (len(levels) > MOST_QUANTITY_LEVELS and mostly(matching(QUANTITY))):
        raise DataError(
            f"Column {name!r} holds numbers as text, such as {odd_one_out(levels)!r}. Convert the "
            f"column to numbers, with NaN for a missing value. {DECLARE}"
        )
    if counts.sum() >= FEWEST_IDENTIFIERS and len(levels) > 0.9 * counts.sum():
        raise DataError(
            f"Column {name!r} has {len(levels):,} levels in {counts.sum():,} rows, such as "
            f"{levels[0]!r}. It looks like an identifier, which says nothing about a new row: "
            f"drop it. {DECLARE}"
        )
    check_spelling(name, levels)


def odd_one_out(levels: tuple[Any, ...]) -> Any:
    """The value that most likely kept a column from being read as numbers."""
    plain = re.compile(r"-?\d*\.?\d+")
    texts = [level for level in levels if isinstance(level, str)] or list(levels)
    return next((text for text in texts if not plain.fullmatch(str(text))), texts[0])


def check_spelling(name: str, levels: tuple[Any, ...]) -> None:
    """Refuse two levels that are probably one, typed in two ways."""
    seen: dict[str, Any] = {}
    for level in levels:
        key = " ".join(unicodedata.normalize("NFC", str(level)).casefold().split())
        if key in seen:
            raise DataError(
                f"Column {name!r} has both {seen[key]!r} and {level!r}, which differ only in "
                f"case, spaces or type. Spell them one way. {DECLARE}"
            )
        seen[key] = level
