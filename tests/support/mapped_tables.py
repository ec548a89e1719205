"""A small synthetic count model with an exposure, and a table that needs every kind of mapping."""

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from app.cli.main import cli
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.mapping_file import write_mapping_file
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.writer import iterate_document_chunks, save_json
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, Term
from ebm_engine.parsing.column_mapping import ColumnMapping
from tests.support.dashboard_client import DashboardClient
from tests.support.factories import score_frame

INJECTION = "x'); DROP TABLE cases; --"
MAPPED_BINDING = Binding(
    columns={"dose": "Dose (mg)", "sex": "sex"},
    mappings={
        "dose": ColumnMapping(missing_codes=("-9",), factor=0.1, reads_limits=True),
        "sex": ColumnMapping(values={"M": "male", "F": "female"}),
    },
)


def build_rate_model():
    """Build a log-link model of 'claims' per unit of 'years', in which each bin has a distinct score."""
    rng = np.random.default_rng(0)
    dose = ContinuousAxis("dose", np.arange(-5.0, 8.0, 0.5) + 0.01)
    sex = CategoricalAxis.from_labels("sex", ["female", "male"])
    terms = tuple(
        Term((axis,), rng.normal(0, 0.4, (axis.size, 1)), np.r_[1, np.full(axis.size - 2, 100.0), 0])
        for axis in (dose, sex)
    )
    features = (Feature("dose", "continuous", (-5.0, 8.0)), Feature("sex", "nominal"))
    return Model(
        features,
        terms,
        np.zeros(1),
        "log",
        target_name="claims",
        needs_init_score=True,
        exposure_name="years",
    )


def build_mapped_table(row_count=200):
    """Return `(frame, rates)`: a table in the layout of `MAPPED_BINDING`, and the model's rate for each row."""
    rng = np.random.default_rng(1)
    milligrams, sexes = rng.integers(1, 70, row_count), rng.choice(["female", "male"], row_count)
    doses, texts = milligrams / 10, milligrams.astype(str).astype(object)
    doses[::7], texts[::7] = np.nan, "-9"
    doses[1::7], texts[1::7] = 0.5, "<5"
    rates = np.exp(score_frame(build_rate_model(), pd.DataFrame({"dose": doses, "sex": sexes}))[:, 0])
    years = rng.uniform(0.1, 3, row_count).round(2)
    columns = {"id": np.arange(row_count), "Dose (mg)": texts, "sex": [sex[0].upper() for sex in sexes]}
    return pd.DataFrame(columns | {"years": years, "claims": rng.poisson(rates * years)}), rates


def write_mapped_files(directory, frame, model=None):
    """Write model.json, cases.csv and mapping.json to `directory`."""
    model = model or build_rate_model()
    save_json(iterate_document_chunks(Document(model, model)), directory / "model.json")
    frame.to_csv(directory / "cases.csv", index=False)
    write_mapping_file(MAPPED_BINDING, directory / "mapping.json")


def invoke_command(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def open_mapped_review(server, directory, frame):
    """Open a review of the model with the table `frame`, apply the mapping file, and return the client."""
    write_mapped_files(directory, frame)
    client = DashboardClient(server.url).open_files(directory / "model.json", directory / "cases.csv")
    review_id = client.view["review"]
    [dataset] = server.app.server.extensions["reviews"].load_review(review_id).datasets
    client.upload_files(
        directory / "mapping.json", to=f"reviews/{review_id}/datasets/{dataset.id}/mappings"
    ).raise_for_status()
    return client.open_page(f"?review={review_id}")


def fetch_download(client, command, **arguments):
    """Send `command`, and fetch the download that it starts."""
    response = client.http.get(client.url + client.send_command(command, **arguments).effects["download"])
    response.raise_for_status()
    return response
