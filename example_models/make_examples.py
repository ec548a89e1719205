"""Train the example models and write each with its tables: python example_models/make_examples.py [NAME ...]"""

import gzip
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import datasets
from sklearn.model_selection import train_test_split

from ebm_engine import ExplainableBoostingClassifier, ExplainableBoostingRegressor

OUTPUT_DIRECTORY = Path(__file__).parent


def generate_pneumonia_table(n_patients=24_000, seed=7):
    """Generate synthetic patients, with the flaws of a well-known pneumonia mortality model planted in them."""
    rng = np.random.default_rng(seed)
    age = np.where(
        rng.random(n_patients) < 0.12, rng.uniform(18, 106, n_patients), rng.normal(73, 13, n_patients)
    )
    age = age.clip(18, 106).round()
    bun = rng.lognormal(3.05 + (age - 70) / 200, 0.62).clip(3, 150).round()
    heart_rate = rng.normal(98, 19, n_patients).clip(45, 190).round()
    systolic = rng.normal(128, 24, n_patients).clip(60, 220).round()
    breaths = rng.gamma(14, 1.75, n_patients).clip(8, 60).round()
    temperature = rng.normal(38.0, 0.95, n_patients).round(1)
    albumin = rng.normal(3.4, 0.55, n_patients).clip(1.2, 5.2).round(1)
    asthma, cancer = rng.random(n_patients) < 0.11, rng.random(n_patients) < 0.09
    x_ray = rng.choice(3, n_patients, p=[0.55, 0.3, 0.15])
    source = rng.choice(3, n_patients, p=[0.72, 0.18, 0.1])
    risk = -2.9 + 0.022 * (age - 70) + 0.018 * (bun - 25) + 0.012 * np.maximum(heart_rate - 90, 0)
    risk += (
        0.025 * np.maximum(110 - systolic, 0)
        + 0.045 * (breaths - 24)
        + 0.45 * np.maximum(37.2 - temperature, 0)
    )
    risk += (
        -0.6 * (albumin - 3.4)
        + 0.4 * x_ray
        + np.array([0, 0.5, 0.25])[source]
        + cancer * (0.8 - (age - 70) / 35)
    )

    # The flaws: they are true of the records, but would be dangerous to act on.
    risk += 0.65 * (age >= 67) - 1.3 * (age >= 100)  # Retirement; "successful agers".
    risk -= 0.75 * asthma  # Patients with asthma went straight to intensive care.
    risk -= 0.018 * (bun.clip(50, 100) - 50) + 0.045 * np.maximum(
        bun - 100, 0
    )  # Treatment starts at 50 and 100.
    unrecorded = rng.random(n_patients) < 0.07
    risk -= 1.1 * unrecorded  # Nobody took the pulse of those who looked well, and the gap was coded as 0.

    def format_yes_no(flags):
        return np.where(flags, "yes", "no")

    lobes = ["one lobe", "two lobes", "both lungs"]
    return pd.DataFrame(
        {
            "age": age,
            "BUN": bun,
            "heart_rate": np.where(unrecorded, 0, heart_rate),
            "systolic_bp": systolic,
            "respiration_rate": breaths,
            "temperature": temperature,
            "albumin": np.where(rng.random(n_patients) < 0.3, np.nan, albumin),
            "asthma": format_yes_no(asthma),
            "cancer": format_yes_no(cancer),
            "x_ray": pd.Categorical.from_codes(x_ray, lobes, ordered=True),
            "admitted_from": np.array(["home", "nursing home", "other hospital"])[source],
            "sex": rng.choice(["female", "male"], n_patients),
            "death": format_yes_no(rng.random(n_patients) < expit(risk)),
        }
    )


def generate_hospital_table(site, row_count, seed):
    """Generate the synthetic heart failure discharges of `site`. Each site but Central has one planted difference."""
    rng = np.random.default_rng(seed)
    days = np.sort(rng.integers(0, 730, row_count))
    # At North, the patients also become older over the two years.
    age = rng.normal(74 + (site == "North") * days / 120, 11).clip(35, 100).round()
    is_female = rng.random(row_count) < 0.5
    creatinine = rng.lognormal(0.15, 0.35, row_count).clip(0.4, 6).round(2)
    sodium = rng.normal(138, 4, row_count).clip(120, 150).round()
    ejection_fraction = rng.normal(42, 13, row_count).clip(10, 75).round()
    admissions = rng.poisson(0.9, row_count).clip(0, 6)
    has_diabetes = rng.random(row_count) < 0.35
    risk = -2.2 + 0.025 * (age - 74) + 1.3 * np.log(creatinine) - 0.11 * np.minimum(sodium - 139, 0)
    risk += -0.025 * (ejection_fraction - 42) + 0.4 * admissions
    risk += has_diabetes * (-0.5 if site == "West" else 0.6)  # West follows up its patients with diabetes.
    risk += 1.2 * ((site == "North") & is_female & (age > 80))
    if site == "East":
        creatinine = (creatinine * 88.4).round()  # In µmol/L instead of mg/dL.
    if site == "South":
        sodium[rng.random(row_count) < 0.25] = -9  # A missing code.
    else:
        sodium[rng.random(row_count) < 0.04] = np.nan
    return pd.DataFrame(
        {
            "discharge_date": np.datetime64("2024-01-01") + days,
            "age": age,
            "sex": np.where(is_female, "female", "male"),
            "creatinine": creatinine,
            "sodium": sodium,
            "ejection_fraction": ejection_fraction,
            "prior_admissions": admissions,
            "diabetes": np.where(has_diabetes, "yes", "no"),
            "readmission": np.where(rng.random(row_count) < expit(risk), "yes", "no"),
        }
    )


def convert_bunch_to_frame(bunch, target, labels=None):
    return bunch.data.assign(**{target: bunch.target if labels is None else np.array(labels)[bunch.target]})


def write_example(name, table, estimator):
    """Fit `estimator` on three quarters of `table`, and write it with the held-out quarter."""
    target = table.columns[-1]
    train, held_out = train_test_split(table, test_size=0.25, random_state=0)
    estimator.fit(train.drop(columns=target), train[target])
    write_model(name, estimator)
    write_compressed_file(f"{name}.csv", held_out.to_csv(index=False))


def write_model(name, estimator):
    write_compressed_file(f"{name}.json", json.dumps(estimator.to_jsonable(detail="interpretable")))


def write_compressed_file(file_name, text):
    (OUTPUT_DIRECTORY / f"{file_name}.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


def write_readmission_example():
    """Fit a model on the hospital Central, and write it with the tables of all five hospitals."""
    row_counts = {"Central": 6000, "North": 2500, "East": 1500, "South": 1500, "West": 2500}
    tables = {
        site: generate_hospital_table(site, row_count, seed)
        for seed, (site, row_count) in enumerate(row_counts.items())
    }
    features = tables["Central"].drop(columns=["discharge_date", "readmission"])
    estimator = ExplainableBoostingClassifier(interactions=0, max_bins=32, n_jobs=1)
    write_model("readmission", estimator.fit(features, tables["Central"]["readmission"]))
    for site, table in tables.items():
        write_compressed_file(f"readmission_{site.lower()}.csv", table.to_csv(index=False, float_format="%g"))


def main(names):
    """Write the examples in `names`, or all examples if it is empty."""
    small = {"max_bins": 256, "max_interaction_bins": 24, "n_jobs": 1}
    cancer, wine = datasets.load_breast_cancer(as_frame=True), datasets.load_wine(as_frame=True)
    diabetes = datasets.load_diabetes(as_frame=True, scaled=False)
    with_age = [("age", other) for other in ("systolic_bp", "respiration_rate", "cancer")]
    examples = {
        "pneumonia": (
            generate_pneumonia_table(),
            ExplainableBoostingClassifier(interactions=with_age, **small),
        ),
        "breast_cancer": (
            convert_bunch_to_frame(cancer, "diagnosis", cancer.target_names),
            ExplainableBoostingClassifier(interactions=3, **small),
        ),
        "diabetes": (
            convert_bunch_to_frame(diabetes, "progression"),
            ExplainableBoostingRegressor(interactions=3, **small),
        ),
        "wine": (
            convert_bunch_to_frame(wine, "cultivar", ["A", "B", "C"]),
            ExplainableBoostingClassifier(interactions=2, **small),
        ),
    }
    for name in names or [*examples, "readmission"]:
        if name == "readmission":
            write_readmission_example()
        else:
            write_example(name, *examples[name])


if __name__ == "__main__":
    main(sys.argv[1:])
