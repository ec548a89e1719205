"""axe-core and layout checks on every tab, Validation section and dialog, with long names, in light and dark."""

from selenium.webdriver import Keys
from selenium_axe_python import Axe

from app.dashboard.application import FEATURE_REGISTRIES
from app.dashboard.framework.registry import Registry
from app.dashboard.tabs.validation import SECTIONS
from tests.support.dashboard_client import PNEUMONIA_DATA_PATH
from tests.support.layout_checks import find_layout_problems

REGISTRY = Registry(FEATURE_REGISTRIES)
LONG_NAME = "Age at the first admission to the intensive care unit, as recorded"
TABLET_VIEWPORTS = ((768, 1024), (1024, 768))


def send_commands(driver, *commands):
    driver.run_script("for (const command of arguments[0]) workbench.send(...command)", commands)
    driver.wait_until_idle()


def set_field(name, value):
    return "field", {"name": name, "value": value}


def open_review_with_long_names(driver):
    driver.open_example("Hospitals")
    send_commands(
        driver,
        ("open_dialog", {"name": "names"}),
        set_field("dialog.author", "A reviewer with a rather long name"),
        set_field("dialog.review", "Readmission within thirty days of discharge, second annual review"),
        ("save_names", {}),
        ("open_term", {"term": ["age"]}),
        ("use_tool", {"tool": "label", "name.age": LONG_NAME}),
        ("apply", {}),
        ("use_tool", {"tool": "shift", "value": "0.5"}),
        set_field("reason", LONG_NAME),
        ("apply", {}),
        # The badge of a sign-off makes the header widest.
        ("sign", {}),
    )
    assert driver.read_text("#term-title h2") == LONG_NAME


def iterate_review_screens(driver):
    """Navigate to each screen of the open review and yield its name."""
    send_commands(driver, set_field("select.low.0", "60"), ("use_tool", {"tool": "flatten"}))
    yield "editor with a tool"
    send_commands(driver, ("cancel", {}), set_field("form", "table"))
    yield "term as a table"
    send_commands(driver, set_field("form", "graph"), ("start_guide", {}))
    yield "guided review"
    send_commands(driver, ("cancel", {}), ("open_tab", {"tab": "overview"}))
    finding_id = driver.run_script(
        "return JSON.parse(document.querySelector('[data-command=ask_to_dismiss]').dataset.arguments).finding"
    )
    for tab in sorted(REGISTRY.tabs.keys() - {"validation"}):
        send_commands(driver, ("open_tab", {"tab": tab}))
        yield tab
    for section in SECTIONS:
        send_commands(driver, ("open_palette_section", {"section": section}))
        yield f"validation: {section}"
    send_commands(driver, ("open_tab", {"tab": "history"}))
    driver.press_keys(".")
    yield "palette"
    driver.press_keys(Keys.ESCAPE)
    query = driver.run_script("return Object.fromEntries(new URLSearchParams(location.search))")
    subjects = {"dismiss": finding_id, "mapping": "age", "delete": query["review"]}
    for name in REGISTRY.dialogs:
        subject = subjects.get(name, query["dataset"])
        send_commands(driver, ("open_dialog", {"name": name, "subject": subject}))
        yield f"dialog: {name}"
    send_commands(driver, ("close_dialog", {}))


def iterate_screens(driver):
    yield "home"
    driver.upload_files(PNEUMONIA_DATA_PATH, button_selector=".train")
    yield "training"
    driver.open_url(driver.home_url)
    open_review_with_long_names(driver)
    yield from iterate_review_screens(driver)


def find_axe_violations(driver, **options):
    """Run axe on the open dialog, or else on the page, and describe the serious and critical violations."""
    axe = Axe(driver.web_driver)
    if driver.run_script("return !window.axe"):
        axe.inject()
    context = "document.querySelector('#palette, [role=dialog]') ?? document"
    script = f"axe.run({context}, arguments[0]).then((results) => arguments[1](results.violations))"
    return [
        f"{violation['id']}: {node['html'][:160]} {node['failureSummary'][-200:]}"
        for violation in driver.web_driver.execute_async_script(
            script, {"resultTypes": ["violations"]} | options
        )
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"][:2]
    ]


def switch_color_scheme(driver, scheme):
    driver.set_color_scheme(scheme)
    is_applied = """return document.documentElement.dataset.mantineColorScheme === arguments[0]
        && !document.getAnimations().some((animation) => animation instanceof CSSTransition)"""
    driver.wait_until(lambda: driver.run_script(is_applied, scheme), f"the {scheme} scheme")


def iterate_screen_problems(driver):
    """Check the screen in both schemes. Only the colours differ, so the dark scheme repeats only axe's colour rules."""
    for scheme, options in (("light", {}), ("dark", {"runOnly": ["color-contrast", "link-in-text-block"]})):
        switch_color_scheme(driver, scheme)
        for problem in find_axe_violations(driver, **options) + find_layout_problems(driver):
            yield scheme, problem


def iterate_tablet_problems(driver):
    driver.web_driver.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": True})
    for viewport in TABLET_VIEWPORTS:
        driver.resize_viewport(*viewport)
        for tab in ("history", "overview"):
            send_commands(driver, ("open_tab", {"tab": tab}))
            for problem in find_layout_problems(driver) + find_axe_violations(
                driver, runOnly=["target-size"]
            ):
                yield tab, viewport, problem
    driver.web_driver.get(driver.download_export("report").as_uri())
    for viewport in TABLET_VIEWPORTS:
        driver.resize_viewport(*viewport)
        for problem in find_layout_problems(driver) + find_axe_violations(driver):
            yield "report", viewport, problem


def test_screens_are_accessible_and_readable(driver):
    problems = [
        (screen, *problem)
        for screen in iterate_screens(driver)
        for problem in iterate_screen_problems(driver)
    ]
    problems += iterate_tablet_problems(driver)
    assert problems == []
