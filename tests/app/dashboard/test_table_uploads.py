"""Table formats and skipped rows, through the dashboard's uploads and the `train` command."""

import pandas as pd
from typer.testing import CliRunner

from app.cli.main import cli
from app.review import ReviewService
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import load_document
from ebm_engine.formats.documents.writer import encode_document, save_json
from tests.engine.formats.test_statistical_files import CATALOG, FRAME, WRITERS
from tests.engine.formats.test_table_layouts import DATA_ROWS, HEADER, build_model, encode_rows
from tests.support.dashboard_client import DashboardClient


def test_sas_table_is_attached_with_its_catalog(serve, tmp_path):
    model = build_model("age", categories={"sex": ["Male", "Female"]})
    paths = [tmp_path / name for name in ("model.json", "ward.sas7bdat", "formats.sas7bcat")]
    save_json(encode_document(Document(model, model)), paths[0])
    WRITERS["sas7bdat"](FRAME, paths[1])
    paths[2].write_bytes(CATALOG)
    server = serve()
    review_id = DashboardClient(server.url).open_files(*paths).view["review"]
    # A second instance has no cache, and reads the stored file.
    service = ReviewService.open_directory(tmp_path / "home")
    table = service.datasets.load_score_cache(service.load_review(review_id)).table
    assert table.binding.table_name == "ward.sas7bdat"
    assert table.rows.get_bins(model.terms[1].axes[0]).tolist() == [2, 1, 0]


def test_training_form_names_skipped_rows(serve, tmp_path):
    path = tmp_path / "ward.xlsx"
    path.write_bytes(encode_rows([HEADER, ["", "years", "", "kg"], *DATA_ROWS, ["Source: registry"]], "xlsx"))
    text = str(DashboardClient(serve().url).open_files(path).panels)
    assert "years, kg" in text
    assert "Source: registry" in text


def test_model_trained_on_spss_labels_scores_same_file(tmp_path):
    data_path, model_path = tmp_path / "ward.sav", tmp_path / "model.json"
    frame = pd.DataFrame({"sex": [1, 2, 2, 9] * 20, "died": [0, 1, 1, 0] * 20})
    labels = {"sex": {1: "Male", 2: "Female", 9: "Refused"}, "died": {0: "no", 1: "yes"}}
    WRITERS["sav"](frame, data_path, variable_value_labels=labels, missing_ranges={"sex": [9]})
    options = ["--target", "died", "-o", str(model_path), "--max-rounds", "20", "--outer-bags", "1"]
    assert CliRunner().invoke(cli, ["train", str(data_path), *options]).exit_code == 0
    model = load_document(model_path).model
    assert model.classes == ("no", "yes")
    assert set(model.terms[0].axes[0].bin_by_label) == {"Male", "Female"}
    result = CliRunner().invoke(cli, ["score", str(model_path), str(data_path)])
    assert (result.exit_code, result.stderr, result.stdout.count("\n")) == (0, "", 81)
