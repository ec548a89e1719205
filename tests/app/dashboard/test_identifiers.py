"""Identifiers in the dashboard: the training screen, the finding and the exports."""

from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.reader import parse_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.recipes.pipeline import train_recipe
from ebm_engine.recipes.specification import Recipe
from tests.support.dashboard_client import DashboardClient
from tests.support.identifying_tables import IDENTIFIER_KINDS, generate_patients

PATIENTS = generate_patients()


def test_training_screen_names_excluded_columns(serve, tmp_path):
    PATIENTS.to_csv(tmp_path / "patients.csv", index=False)
    page = DashboardClient(serve().url).open_files(tmp_path / "patients.csv").render_slow_panels()
    for name, kind in IDENTIFIER_KINDS.items():
        assert f"'{name}' is left out: it holds {kind}." in page.read_text("training-plan")
    page.set_field("train.kind.c4", "continuous").render_slow_panels()
    assert "'c4' is included although" in page.read_text("training-plan")


def test_training_screen_lists_unreadable_numbers_and_unlabelled_rows(serve, tmp_path):
    frame = PATIENTS.assign(dose=[f"{row % 9}.5" if row else "<0.1" for row in range(len(PATIENTS))])
    frame.assign(died=frame["died"].mask(frame.index == 1)).to_csv(tmp_path / "patients.csv", index=False)
    page = (
        DashboardClient(serve().url).open_files(tmp_path / "patients.csv").set_field("train.target", "died")
    )
    plan = page.render_slow_panels().read_text("training-plan")
    assert "'dose' is not a clear number in row 1" in plan
    assert "in row 2" in plan


def test_training_screen_prompts_for_ambiguous_decimal_separator(serve, tmp_path):
    frame = PATIENTS.assign(dose=[f"{1 + row % 7},{100 + row % 50}" for row in PATIENTS.index])
    frame.to_csv(tmp_path / "patients.tsv", sep="\t", index=False)
    page = (
        DashboardClient(serve().url)
        .open_files(tmp_path / "patients.tsv")
        .set_field("train.target", "died")
        .render_slow_panels()
    )
    assert "The decimal separator of 'dose' is ambiguous" in page.read_text("training-plan")
    assert "rows are for training" in page.set_field("train.decimal", ",").render_slow_panels().read_text(
        "training-plan"
    )


def test_identifier_fix_redacts_export(serve, tmp_path):
    recipe = Recipe(target="died", include=("c1",), outer_bags=1, max_rounds=5, pairs=3)
    model = train_recipe(PATIENTS, recipe).model
    (tmp_path / "model.json").write_bytes(encode_document(Document(model, model)))
    page = DashboardClient(serve().url).open_files(tmp_path / "model.json")
    assert "c1 appears to hold names" in page.send_command(
        "open_tab", tab="overview"
    ).render_slow_panels().read_text("findings")
    page.send_command("open_finding", finding="identifier|c1|").set_field(
        "reason", "Personal data"
    ).send_command("apply")
    data = page.download_export().content
    assert not [name for name in PATIENTS.c1 if name.encode() in data]
    assert len(parse_document(data).entries) == 1
    (tmp_path / "export.json").write_bytes(data)
    page.open_files(tmp_path / "export.json").send_command("open_tab", tab="history").render_slow_panels()
    assert "Remove the feature c1" in page.read_text("entries")
