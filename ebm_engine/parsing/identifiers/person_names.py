"""Recognition of personal names by their form and by frequent given names and surnames."""

import re
import unicodedata

from ebm_engine.parsing.identifiers.headers import parse_word_set

# Names that are also frequent category labels (White, Black, Brown, May, Young, Jordan) are omitted.
_FREQUENT_NAMES = parse_word_set(
    """aaron abdul adam ahmed aisha alan albert alex alexander ali alice amanda amelia amir amy ana andrea
    andreas andrew angela ann anna anne anthony antonio arjun arthur ashley barbara ben benjamin betty bob
    brenda brian bruno carl carla carlos carmen carol caroline catherine charles chloe chris christine
    christopher claire clara claudia cynthia dan daniel dave david deborah dennis diana diego dmitri donald
    donna dorothy edward elena elizabeth ella emily emma eric erik ethan eva eve fatima felix fiona francesca
    francesco frank gary george giovanni giulia giuseppe hannah hans harry hassan heather helen henry hiroshi
    hugo ian ibrahim ines ingrid irene isabel isabella ivan jack jacob james jan jane janet jason javier jean
    jeffrey jennifer jessica joan joao joe john jonathan jorge jose joseph joshua juan judith julia julie
    jurgen karen karl kate katherine kathleen kenneth kevin kimberly klaus lars laura lena leo liam linda lisa
    luca lucas lucia lucy luis lukas manuel marco margaret maria marie mario mark marta martha martin mary
    matthew maya mehmet melissa mia michael michelle miguel mike mohamed mohammed monika muhammad nancy natalia
    nicholas nicole nina noah nora olga oliver olivia omar oscar pablo pamela patricia patrick paul paula pedro
    peter petra pierre piotr priya rachel rahul raj rebecca richard robert ronald rosa ruth ryan sabine sam
    samantha samuel sandra sara sarah scott sergei sharon simon sofia sophia sophie stefan stephanie stephen
    steven susan thomas timothy tom ursula victor walter wei william wolfgang yuki yusuf zoe
    adams allen anderson andersson baker becker bernard bianchi campbell carter chen choi clark cohen collins
    cooper costa davies davis diaz dubois edwards evans fernandez ferrari fischer flores garcia gomez gonzalez
    gupta hansen harris hernandez hoffmann huang hughes ivanov jackson jansen jensen johansson johnson jones
    kaya kelly khan kim kowalski kumar lee lewis li lin liu lopez martinez meyer miller mitchell moore moreau
    morris mueller muller murphy nelson nguyen nielsen novak nowak okafor patel perez petrov phillips ramirez
    rivera roberts robinson rodriguez rossi russo sanchez santos sato schmidt schneider schulz sharma silva
    singh smith stewart suzuki takahashi tanaka taylor thompson torres tran turner wagner walker wang weber
    williams wilson wright wu yang yilmaz zhang zhao mr mrs dr prof"""
)
_NON_PERSON_WORDS = parse_word_set(
    "st saint san santa hospital clinic center centre county university school disease syndrome inc ltd"
)
_NAME_PATTERN = re.compile(r"[^\W\d_]+(?:[ ,.'’^_-]+[^\W\d_]+){0,4}\.?")


def split_name(label: str) -> list[str]:
    """Return the lowercase, unaccented words of `label`, or [] if it does not have the form of a name."""
    if not _NAME_PATTERN.fullmatch(label):
        return []
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", label))
    words = re.findall(r"[^\W_]+", unaccented.casefold())
    return words if _NON_PERSON_WORDS.isdisjoint(words) else []


def contains_frequent_name(words: list[str]) -> bool:
    """Return whether `words`, a result of `split_name`, include a frequent given name or surname."""
    return not _FREQUENT_NAMES.isdisjoint(words)
