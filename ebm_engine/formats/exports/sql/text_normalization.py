"""SQL equivalents of `normalize_text` and `casefold_text`, limited to the characters that can affect a match.

SQLite, DuckDB and PostgreSQL have no common function for Unicode normalization. In SQLite, and in PostgreSQL with the
C locale, LOWER converts only ASCII letters. Each relevant character is therefore converted by its own REPLACE call.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import batched

from ebm_engine.formats.exports.sql import dialect as sql
from ebm_engine.model.text_values.normalization import IGNORED_CHARACTERS, casefold_text, normalize_text

type Replacement = tuple[str, str]

# The parser of SQLite before 3.46 overflows at 27 nested function calls.
_REPLACEMENTS_PER_STEP = 20
_COMMON_SPACES = "\t\n\r\u00a0\u2007\u2009\u202f\u3000"
_FULL_WIDTH_CHARACTERS = "".join(map(chr, [*range(0xFF01, 0xFF5F), *range(0xFFE0, 0xFFE7)]))
# Collapses each run of spaces. The sentinel is a full-width form, which an earlier replacement removes.
_SENTINEL = "\uff5c"
_COLLAPSE_SPACES = [(" ", f" {_SENTINEL}"), (f"{_SENTINEL} ", ""), (_SENTINEL, "")]


@cache
def _list_non_ascii_characters() -> str:
    return "".join(map(chr, [*range(0x80, 0xD800), *range(0xE000, 0x10000)]))


@cache
def _list_spaces() -> str:
    return " " + "".join(
        character for character in _list_non_ascii_characters() if unicodedata.category(character) == "Zs"
    )


@cache
def _get_case_foldings() -> dict[str, str]:
    """Return the case folding of each non-ASCII character that has one and can occur in normalized text."""
    characters = (
        character for character in _list_non_ascii_characters() if character != character.casefold()
    )
    return {
        character: character.casefold() for character in characters if normalize_text(character) == character
    }


def list_case_replacements(keys: Iterable[str]) -> list[Replacement]:
    """Return the non-ASCII `(character, case_folded)` replacements that are needed to match text against `keys`.

    Applying them and then LOWER case-folds any normalized text that matches a key.
    """
    joined_keys = "\n".join(keys)
    # A Unicode-aware LOWER would turn the dotted capital I into a plain i, which `casefold_text` does not.
    return [
        (character, folded)
        for character, folded in _get_case_foldings().items()
        if folded in joined_keys or (character == "\u0130" and "i" in joined_keys)
    ]


def _normalize_character(character: str) -> str:
    return normalize_text(f"|{character}|")[1:-1]


def _list_normalization_replacements(keys: Sequence[str], observed_characters: str) -> list[Replacement]:
    joined_keys = "\n".join(keys)
    full_width = (
        candidate
        for candidate in _FULL_WIDTH_CHARACTERS
        if casefold_text(candidate) and casefold_text(candidate) in joined_keys
    )
    candidates = dict.fromkeys(
        [*_COMMON_SPACES, *IGNORED_CHARACTERS, _SENTINEL, *full_width, *observed_characters]
    )
    replacements = [
        (candidate, _normalize_character(candidate)) for candidate in candidates if candidate != "\0"
    ]
    letters = {*joined_keys, *(character for character, _ in list_case_replacements(keys))}
    compositions = [(unicodedata.normalize("NFD", candidate), candidate) for candidate in sorted(letters)]
    # Longer decompositions first, since a shorter one may be a prefix.
    replacements += sorted(compositions, key=lambda pair: -len(pair[0]))
    return [*((old, new) for old, new in replacements if old != new), *_COLLAPSE_SPACES]


def _build_replacement_steps(column: str, replacements: Sequence[Replacement]) -> list[str]:
    batches = batched(replacements, _REPLACEMENTS_PER_STEP, strict=False)
    return [sql.build_replacements(column, batch) for batch in batches] or [column]


def build_normalization_steps(column: str, keys: Sequence[str], observed_characters: str) -> list[str]:
    """Build SQL expressions that normalize the text in `column`, one expression per consecutive query step.

    Each step must assign its expression to `column`. `keys` are the case-folded strings that the text will be matched
    against. The expressions normalize spaces, all `observed_characters`, and the decomposed and full-width forms of
    the characters in `keys`.
    """
    *steps, last = _build_replacement_steps(
        column, _list_normalization_replacements(keys, observed_characters)
    )
    return [*steps, f"TRIM({last}, {sql.quote_text(_list_spaces())})"]


def build_casefold_steps(column: str, replacements: Sequence[Replacement]) -> list[str]:
    """Build SQL expressions that case-fold `column` by applying `replacements` and then LOWER.

    Each expression must be assigned to `column` in its own query step, in order.
    """
    *steps, last = _build_replacement_steps(column, replacements)
    return [*steps, f"LOWER({last})"]
