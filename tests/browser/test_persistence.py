"""State survives reloads, restarts and concurrent commands, and the page contacts no other host."""

import json
import pickle
from urllib.parse import urlsplit

import pandas as pd
from selenium.webdriver import Keys

from app.auth.config import AccessConfig
from ebm_engine import ExplainableBoostingClassifier
from tests.support import factories
from tests.support.browser_assertions import find_trace
from tests.support.dashboard_client import PNEUMONIA_MODEL_PATH, DashboardClient
from tests.support.server_process import ServerProcess


def halve_term(driver, term, reason="Halved"):
    driver.open_term(term)
    driver.open_tool("Rescale")
    driver.apply_edit(reason)


def read_history_reasons(driver):
    driver.click_button("History")
    return driver.read_texts(".entry:not(.inactive) .reason")


def test_edits_survive_server_restart(browser, tmp_path):
    with ServerProcess(tmp_path / "home") as server:
        browser.open_url(server.url)
        browser.open_example("Pneumonia")
        halve_term(browser, "age", "First")
        halve_term(browser, "BUN", "Second")
        expected_trace = find_trace(browser.read_figure(), "Current")
        browser.reload_page()
        assert find_trace(browser.read_figure(), "Current") == expected_trace
        browser.open_tool("Flatten")
        server.kill()
        browser.wait_for_element('input[data-field="reason"]').send_keys("While it was away", Keys.ENTER)
        browser.wait_for_element("html[data-offline]")
        server.start()
        browser.wait_until_idle()
        assert read_history_reasons(browser) == ["While it was away", "Second", "First"]
        server.kill()
        browser.open_url(server.start().url)
        browser.wait_for_navigation(browser.wait_for_element(".recent a").click)
        assert read_history_reasons(browser) == ["While it was away", "Second", "First"]


def test_navigation_preserves_unapplied_input(driver):
    driver.open_example("Pneumonia")
    driver.open_term("age")
    driver.fill_field("comment.age", "Half a thought")
    driver.open_term("BUN")
    assert driver.read_field("comment.BUN") == ""
    driver.select_range(low=50)
    driver.open_tool("Flatten")
    driver.fill_field("reason", "Not applied yet")
    preview_status = driver.read_text("#tool-status")
    driver.reload_page()
    assert (driver.read_text("#tool-status"), driver.read_field("reason")) == (
        preview_status,
        "Not applied yet",
    )
    driver.click_button("Cases")
    driver.web_driver.back()
    driver.wait_for_element("#graph .main-svg")
    driver.wait_until_idle()
    assert (driver.read_text("#tool-status"), driver.read_field("select.low.0")) == (preview_status, "50")
    driver.open_term("age")
    assert driver.read_field("comment.age") == "Half a thought"


def test_shared_review_rejects_stale_edit(driver):
    driver.open_example("Pneumonia")
    other_client = DashboardClient(driver.home_url).open_page(
        "?" + urlsplit(driver.web_driver.current_url).query
    )
    driver.open_term("age")
    assert other_client.apply_shift("Theirs")
    driver.wait_for_element(".notice", "Updated with a change")
    halve_term(driver, "age", "Ours")
    assert not other_client.apply_shift("Stale")
    assert "changed elsewhere" in other_client.notice
    assert read_history_reasons(driver) == ["Ours", "Theirs"]


def test_rapid_commands_run_exactly_once(driver):
    driver.open_example("Pneumonia")
    for term in ("age", "BUN", "asthma", "sex"):
        halve_term(driver, term, term)
    click_script = "for (const name of arguments[0]) document.querySelector(`[data-command=${name}]`).click()"
    driver.run_script(click_script, ["undo", "undo", "undo", "redo", "undo", "undo", "redo", "redo"])
    driver.wait_until_idle()
    assert driver.read_text("#term-title") == "BUN"
    assert read_history_reasons(driver) == ["BUN", "age"]
    driver.click_element('[data-command="revert"][data-arguments*="1"]')
    driver.apply_edit("Taken back")
    assert "Original" not in [plotted_trace.get("name") for plotted_trace in driver.read_figure()["data"]]
    assert read_history_reasons(driver) == ["Taken back", "BUN"]


def test_pickle_upload_is_rejected_with_export_hint(browser, serve, tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps({}))
    browser.open_url(serve().url)
    browser.wait_for_element(".drop-zone").click()
    browser.choose_files(tmp_path / "model.pkl")
    assert 'ebm.to_json("model.json")' in browser.wait_for_element(".notice.error").text
    assert not browser.find_visible_elements(".recent")


def test_markup_in_names_is_inert(driver, tmp_path):
    link, image = '<a href="https://example.org">x</a>', "<img src=x onerror=alert(1)>"
    X, signal = factories.generate_cohort()
    X = pd.DataFrame({link: X["age"], "a<b and c>d": X["ward"].replace({"A": image, "B": "%{y}", "C": "1"})})
    y = pd.Series(factories.generate_outcomes("binary", signal), name="<i>y</i>")
    ExplainableBoostingClassifier(interactions=1, outer_bags=2, max_rounds=30).fit(X, y).to_json(
        tmp_path / "m.json"
    )
    X.assign(**{y.name: y}).to_csv(tmp_path / "cases.csv", index=False)
    driver.upload_files(tmp_path / "m.json", tmp_path / "cases.csv")
    driver.open_term("a<b and c>d")
    labels = driver.run_script(
        "return [...document.querySelectorAll('#graph text')].map((each) => each.textContent)"
    )
    assert {"a<b and c>d", "%{y}", "1"} <= set(labels)
    # A long label is wrapped at its spaces.
    assert image.replace(" ", "") in [label.replace(" ", "") for label in labels], labels
    halve_term(driver, link, image)
    assert driver.read_text("#term-title") == link
    for tab in ("Overview", "Graphs", "Cases", "Validation", "History"):
        driver.click_button(tab)
        assert not driver.run_script(
            "return document.querySelector('[*|href*=example], img[src=x], .modebar-btn')"
        )
    assert read_history_reasons(driver) == [image]
    requested_urls = driver.run_script(
        "return performance.getEntriesByType('resource').map((each) => each.name)"
    )
    assert len(requested_urls) > 10
    assert all(url.startswith(driver.home_url) for url in requested_urls)


def test_prefixed_shared_server_requires_sign_in(browser, serve):
    server = serve(access=AccessConfig(prefix="/tools/ebm/", public_hosts=("ebm.example.org",)))
    browser.web_driver.get(server.url)
    browser.wait_for_element("#token").send_keys(server.build_login_url().partition("=")[2], Keys.ENTER)
    browser.upload_files(PNEUMONIA_MODEL_PATH)
    browser.open_term("age")
    browser.open_tool("Rescale")
    browser.fill_field("reason", "Too steep")
    browser.press_keys(Keys.ENTER)
    browser.fill_field("dialog.author", "The reviewer")
    browser.click_button("Continue")
    assert json.loads(browser.download_export().read_text())["edits"][0]["author"] == "The reviewer"
    assert [error for error in browser.read_console_errors() if "401" not in error] == []


def test_tab_renders_after_rapid_switching(driver):
    driver.open_example("Pneumonia")
    switch_script = """const [tabs, pause, done] = arguments;
        tabs.forEach((tab, rank) => setTimeout(() => workbench.send("open_tab", {tab}), rank * pause));
        setTimeout(done, tabs.length * pause)"""
    content_selectors = {
        "cases": ".ag-cell",
        "validation": "#curves .main-svg",
        "overview": ".thumbnail img",
    }
    for delay_ms in (0, 15, 60):
        for tab, selector in content_selectors.items():
            driver.web_driver.execute_async_script(
                switch_script, [tab, "history", tab, "graphs", tab], delay_ms
            )
            driver.wait_until_idle()
            assert driver.wait_for_element(selector)
            assert len(driver.find_visible_elements(".tab-body")) == 1
            assert driver.find_visible_elements(".tab-body input")
            assert not driver.find_visible_elements(".editor")
    assert not driver.read_console_errors()


def test_shortcuts_wait_for_pending_tab(driver):
    driver.open_example("Pneumonia")
    keydown_script = "document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
    driver.run_script(
        f"for (const key of arguments) {keydown_script}", "2", "j", "j", "k", "f", "Escape", "r"
    )
    driver.wait_until(lambda: driver.run_script("return document.documentElement.dataset.tool") == "rescale")
    driver.wait_until_idle()
    assert driver.read_text("#term-title") == driver.read_texts("#term-list .term")[1]
