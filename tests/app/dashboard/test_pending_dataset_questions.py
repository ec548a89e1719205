"""The dataset list and the Challengers section state what a dataset still lacks."""

from tests.support.dashboard_client import DashboardClient
from tests.support.mortality_dataset import write_files
from tests.support.weighted_samples import fit_claims_model, generate_claims


def test_pending_question_is_counted_and_blocks_the_challengers(serve, tmp_path):
    paths = write_files(tmp_path, fit_claims_model(), generate_claims())
    generate_claims(1).to_csv(tmp_path / "other.csv", index=False)
    page = DashboardClient(serve().url).open_files(*paths, tmp_path / "other.csv")
    page.send_command("open_dialog", name="table").render_slow_panels()
    assert "1 to check" in "".join(map(page.read_text, page.panels))
    page.send_command("close_dialog").send_command("open_tab", tab="validation")
    page.set_field("section", "challengers").render_slow_panels()
    assert "needs a dataset with outcomes" in "".join(map(page.read_text, page.panels))
