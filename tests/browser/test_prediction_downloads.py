"""The browser saves the cases with their predictions."""

import numpy as np
import pandas as pd

from tests.support.mapped_tables import build_mapped_table, open_mapped_review


def test_cases_tab_downloads_predictions(browser, serve, tmp_path):
    (frame, rates), server = build_mapped_table(), serve()
    client = open_mapped_review(server, tmp_path, frame)
    browser.open_url(f"{client.url}?review={client.view['review']}")
    browser.click_button("Cases")
    browser.wait_for_element("#cases-table button", "Download")
    path = browser.download_file(lambda: browser.click_element("#cases-table button", "Download"))
    assert path.name == "cases.predictions.csv"
    np.testing.assert_allclose(pd.read_csv(path)["current_prediction"], rates * frame["years"])
