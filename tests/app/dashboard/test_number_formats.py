"""The page asks for the decimal separator of an ambiguous column."""

from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.writer import encode_document, save_json
from tests.engine.parsing.test_columns import build_continuous_model
from tests.support.dashboard_client import DashboardClient


def test_chosen_separator_resolves_ambiguous_column(serve, tmp_path):
    model = build_continuous_model(0, 99999)
    save_json(encode_document(Document(model, model)), tmp_path / "model.json")
    (tmp_path / "cases.csv").write_text("x;note\n42.174;a\n0;b\n")
    client = DashboardClient(serve().url).open_files(tmp_path / "model.json", tmp_path / "cases.csv")
    client.send_command("open_dialog", name="table")
    assert "'x' is ambiguous" in client.read_text("dialog-body")
    for separator, expected in ((",", "42174"), (".", "42.174")):
        client.set_field("binding.decimal.x", separator)
        assert f"'42.174' is read as {expected}, as chosen" in client.read_text("dialog-body")
        assert "ambiguous" not in client.read_text("dialog-body")
