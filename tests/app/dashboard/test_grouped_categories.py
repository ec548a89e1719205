"""Selection of a bin that holds several categories."""

import numpy as np

from ebm_engine.formats.documents import load_document
from ebm_engine.formats.documents.writer import encode_document
from ebm_engine.model import CategoricalAxis, Feature, Model, Term
from tests.support.dashboard_client import DashboardClient
from tests.support.factories import build_edited_document


def test_edit_of_grouped_bin_names_every_category(serve, tmp_path):
    axis = CategoricalAxis("ward", (("a", "b"), ("c",)))
    term = Term((axis,), np.array([[0.0], [1.0], [-1.0], [0.0]]), np.array([0.0, 5.0, 5.0, 0.0]))
    model = Model((Feature("ward", "nominal"),), (term,), np.zeros(1), "identity")
    (tmp_path / "m.json").write_bytes(encode_document(build_edited_document(model)))
    page = (
        DashboardClient(serve().url).open_files(tmp_path / "m.json").send_command("open_term", term=["ward"])
    )
    page.send_command("drag_select", x=[-0.2, 0.2], y=[0, 0])
    assert page.view["fields"]["select.categories.0"] == ["a"]
    page.send_command("use_tool", tool="shift", value="0.5").set_field("reason", "Test").send_command("apply")
    (tmp_path / "edited.json").write_bytes(page.download_export().content)
    document = load_document(tmp_path / "edited.json")
    assert document.entries[-1].edits[0].where[0].categories == ("a", "b")
    assert document.model.terms[0].scores[1:3, 0].tolist() == [1.5, -1.0]
