"""`app.show`."""

import numpy as np
import pytest

import app
import ebm_engine
from app.storage.store import Store
from tests.support import factories
from tests.support.dashboard_client import DashboardClient


@pytest.fixture(autouse=True)
def unset_jupyterhub_prefix(monkeypatch):
    monkeypatch.delenv("JUPYTERHUB_SERVICE_PREFIX", raising=False)


def open_review_client(review):
    return DashboardClient(review.url).open_page("?" + review.url.partition("?")[2])


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("as_array", [False, True])
def test_show_returns_edited_interpretml_model(tmp_path, kind, as_array):
    (X, signal), interpretml_model = factories.generate_cohort(), factories.fit_reference_model(kind)
    y, original_scores = factories.generate_outcomes(kind, signal), interpretml_model.eval_terms(X)
    with app.show(
        interpretml_model, X.to_numpy() if as_array else X, y, home=tmp_path, browser=False
    ) as review:
        client = open_review_client(review).send_command("open_tab", tab="validation").render_slow_panels()
        assert "On 400 cases" in client.read_text("validation-section")
        assert "every value is one that the model knows" in client.send_command(
            "open_dialog", name="table"
        ).read_text("dialog-body")
        assert client.apply_shift(term="dose", amount="2")
        review.export(tmp_path / "edited.json")
    score_changes = review.model.eval_terms(X) - original_scores
    is_present = X["dose"].notna()
    np.testing.assert_allclose(score_changes[is_present, 1].reshape(is_present.sum(), -1)[:, 0], 2)
    np.testing.assert_array_equal(interpretml_model.eval_terms(X), original_scores)
    np.testing.assert_array_equal(
        ebm_engine.load(tmp_path / "edited.json").predict(X), review.model.predict(X)
    )


def test_show_uses_jupyterhub_proxy_url(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTERHUB_SERVICE_PREFIX", "/user/someone/")
    with app.show(
        ebm_engine.from_interpret(factories.fit_reference_model("binary")), home=tmp_path
    ) as review:
        path, _, query = review.url.partition("?")
        assert path.startswith("/user/someone/proxy/")
        assert "token=" in query
        assert path in review._repr_html_()
        client = DashboardClient(f"http://127.0.0.1:{path.split('/')[-2]}{path}")
        client.http.headers.pop("Authorization", None)
        assert client.http.get(client.url).status_code == 401
        assert client.http.get(f"{client.url}?{query}").ok
        assert client.open_page(f"?{query}").apply_shift()


def test_show_rejects_persistent_token(tmp_path):
    with app.show(factories.fit_reference_model("binary"), home=tmp_path, browser=False) as review:
        client = DashboardClient(review.url)
        assert client.http.get(client.url).ok
        client.http.headers["Authorization"] = f"Bearer {Store(tmp_path).get_access_token()}"
        assert client.http.get(client.url).status_code == 401


def test_show_rejects_mismatched_arguments(tmp_path):
    X, interpretml_model = factories.generate_cohort()[0], factories.fit_reference_model("binary")
    with pytest.raises(ValueError, match="400 rows and y has 2"):
        app.show(interpretml_model, X, [0, 1], home=tmp_path)
    with pytest.raises(ValueError, match="no column 'age'"):
        app.show(interpretml_model, X.drop(columns="age"), home=tmp_path)
