"""Synthetic patient tables with identifying columns."""

import numpy as np
import pandas as pd

GIVEN_NAMES = ["Anna", "Tadeusz", "Maria", "Oluwaseun", "John", "Ximena", "Priya", "Thorvald", "David", "Zoë"]
SYLLABLES = ["bar", "ken", "dol", "mir", "tas", "vun", "gre", "lop", "sha", "wick"]
IDENTIFIER_KINDS = {
    "c1": "names",
    "c2": "e-mail addresses",
    "c3": "dates",
    "c4": "record identifiers",
    "c5": "phone numbers",
    "c6": "free text",
}


def generate_patients(patient_count=200, visit_count=1, seed=0):
    """Return shuffled visits. The headers of `IDENTIFIER_KINDS` give no evidence of their content."""
    rng = np.random.default_rng(seed)
    surnames = [
        "".join(SYLLABLES[int(digit)] for digit in f"{index:03}").title() for index in range(patient_count)
    ]
    birth_dates = pd.Timestamp("1935-01-01") + pd.to_timedelta(rng.integers(0, 20_000, patient_count), "D")
    patients = pd.DataFrame(
        {
            "c1": [f"{rng.choice(GIVEN_NAMES)} {surname}" for surname in surnames],
            "c2": [f"{surname.lower()}@example.org" for surname in surnames],
            "c3": birth_dates.strftime("%d/%m/%Y"),
            "c4": rng.integers(1_000_000, 10_000_000, patient_count),
            "c5": [f"(202) 555-{number:04}" for number in rng.permutation(10_000)[:patient_count]],
            "c6": [f"lives with a relative near {surname} bridge" for surname in surnames],
            "age": rng.integers(20, 90, patient_count),
            "sex": rng.choice(["female", "male"], patient_count),
        }
    )
    visits = pd.concat([patients] * visit_count).sample(frac=1, random_state=seed).reset_index(drop=True)
    return visits.assign(died=(visits.age + rng.normal(0, 15, len(visits)) > 60).astype(int))
