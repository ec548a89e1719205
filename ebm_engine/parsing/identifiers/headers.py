"""Inference of a column's content from its header."""

import re
from typing import Literal, NamedTuple

from ebm_engine.model.text_values.normalization import casefold_text

#: Each value completes the sentence "The column holds ...".
type IdentifierKind = Literal[
    "names", "e-mail addresses", "phone numbers", "addresses", "dates", "free text", "record identifiers"
]


def parse_word_set(text: str) -> frozenset[str]:
    """Split `text` at whitespace into a set."""
    return frozenset(text.split())


_PERSON_WORDS = parse_word_set(
    """patient pat pt subject subj participant person individual respondent client customer cust member user
    applicant borrower employee student resident mother father child kin contact owner holder doctor physician
    surgeon clinician nurse consultant attending gp"""
)
_RECORD_WORDS = _PERSON_WORDS | parse_word_set(
    """record rec case chart file account acct encounter admission episode specimen sample policy claim loan
    order invoice ticket serial medical hospital study insurance social security card row hosp
    hospitalization fall patienten akte akten aufnahme dossier"""
)
#: Headers that denote an identifier without a word such as "number".
_ENTITY_WORDS = parse_word_set(
    "patient pat subject subj participant respondent client customer record encounter chart"
)
_NUMBER_WORDS = parse_word_set("number no nr num nbr nummer code key ref")
_IDENTIFIER_WORDS = parse_word_set("id identifier uuid guid mrn ssn nhs npi iban passport accession pid eid")
_PHONE_WORDS = parse_word_set("phone telephone tel mobile cellphone fax telefon")
_ADDRESS_WORDS = parse_word_set("address addr street adresse anschrift")
_NAME_WORDS = parse_word_set(
    """name surname forename firstname lastname fullname fname lname initials nachname vorname nom prénom
    prenom nombre apellido cognome nome naam"""
)
_NAME_QUALIFIERS = _PERSON_WORDS | parse_word_set("first last middle full given family maiden next of s")
_DATE_WORDS = parse_word_set(
    "date dob dod birthdate birthday dateofbirth timestamp datetime datum geburtsdatum fecha"
)
#: Event words. A header that consists of such a word, such as "admitted", can denote the date of the event.
_EVENT_WORDS = parse_word_set(
    """born birth admitted admission admit discharged died death deceased diagnosed enrolled randomized
    randomised operated registered seen onset geboren aufnahme entlassung"""
)
_EVENT_QUALIFIERS = _PERSON_WORDS | parse_word_set("on at dt day of first last")
_MEASUREMENT_WORDS = parse_word_set(
    """age income salary wage wages earnings price cost costs charge charges amount amt balance revenue sales
    profit debt assets budget payment premium limit worth value total population pop count weight wgt height
    area volume distance mileage duration days years months hours minutes seconds since until platelets
    platelet plt load dose score usd eur gbp gdp bytes"""
)
_CATEGORY_WORDS = parse_word_set(
    """diagnosis dx icd drg disease condition procedure drug medication product brand model species occupation
    job hospital clinic site centre center ward unit department school company city town county district state
    region country type category group class"""
)


class HeaderEvidence(NamedTuple):
    #: The kind of identifier that the header indicates, or None.
    kind: IdentifierKind | None
    is_person: bool
    is_measurement: bool
    is_category: bool
    is_event: bool


def classify_header(header: str) -> HeaderEvidence:
    """Classify `header` by its words, in snake case, camel case or plain text."""
    words = re.findall(r"[^\W\d_]+", casefold_text(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)))
    nouns = [word for word in words if word not in _NUMBER_WORDS]
    noun_set, last_noun = set(nouns), "".join(nouns[-1:])
    is_measurement, is_category = bool(noun_set & _MEASUREMENT_WORDS), bool(noun_set & _CATEGORY_WORDS)
    stem = re.sub("(id|no|nr|num|number|nummer)$", "", last_noun)
    kind: IdentifierKind | None = None
    if last_noun in _IDENTIFIER_WORDS or nouns[:1] == ["id"] or (stem != last_noun and stem in _RECORD_WORDS):
        kind = "record identifiers"
    elif last_noun in _PHONE_WORDS:
        kind = "phone numbers"
    elif last_noun in _ADDRESS_WORDS:
        kind = "addresses"
    elif noun_set & _NAME_WORDS and noun_set <= _NAME_WORDS | _NAME_QUALIFIERS:
        kind = "names"
    elif noun_set & _DATE_WORDS and not is_measurement and "year" not in noun_set:
        kind = "dates"
    elif nouns and noun_set <= _RECORD_WORDS and words[0] not in _NUMBER_WORDS:
        # "hospital" is a category and "hospital number" an identifier; "num admission" is a count.
        kind = "record identifiers" if len(nouns) < len(words) or noun_set <= _ENTITY_WORDS else None
    is_event = bool(noun_set & _EVENT_WORDS) and set(words) <= _EVENT_WORDS | _EVENT_QUALIFIERS
    return HeaderEvidence(kind, last_noun in _PERSON_WORDS, is_measurement, is_category, is_event)
