"""Registries reject duplicates, and every wire name in the sources has a handler."""

import importlib
import pkgutil
import re
from pathlib import Path

import pytest
from dash import html

import app.dashboard
from app.dashboard import application
from app.dashboard.framework.registry import Registry
from app.dashboard.pages.router import check_page_layouts
from tests.support.dashboard_client import PNEUMONIA_MODEL_PATH, DashboardClient

PROJECT_DIRECTORY = Path(__file__).parents[3]
REGISTRY = Registry(application.FEATURE_REGISTRIES)


def find_names(file_pattern, name_pattern):
    paths = PROJECT_DIRECTORY.glob(file_pattern)
    names = {name for path in paths for name in re.findall(name_pattern, path.read_text("utf-8"))}
    assert names, name_pattern
    return names


def test_application_lists_every_registry():
    names = [info.name for info in pkgutil.walk_packages(app.dashboard.__path__, "app.dashboard.")]
    registries = {name: getattr(importlib.import_module(name), "registry", None) for name in names}
    defined = {registry for registry in registries.values() if isinstance(registry, Registry)}
    assert defined == set(application.FEATURE_REGISTRIES)


@pytest.mark.parametrize(
    ("file_pattern", "name_pattern"),
    [
        ("assets/*.js", r'\bsend\("(\w+)"'),
        ("assets/*.js", r'(?:command\.|=> )type [!=]== "(\w+)"'),
        ("app/**/*.py", r'\bbuild_command_attributes\(\s*"(\w+)"'),
        ("app/server/*.py", r'"command": "(\w+)"'),
    ],
)
def test_command_names_are_registered(file_pattern, name_pattern):
    assert find_names(file_pattern, name_pattern) <= REGISTRY.commands.keys()


def test_command_lists_in_scripts_are_registered():
    name_lists = find_names("assets/*.js", r"\[([^\[\]]+)\]\.includes\(command\.type\)")
    assert set(re.findall(r"\w+", " ".join(name_lists))) <= REGISTRY.commands.keys()


def test_dialog_names_are_registered():
    names = find_names("app/dashboard/**/*.py", r'(?:open_dialog,\s*name=|view\.dialog = )"(\w+)"')
    assert names <= REGISTRY.dialogs.keys()


@pytest.mark.parametrize(
    ("register", "message"),
    [
        (lambda registry: registry.register_command("undo")(lambda page: None), "command 'undo'"),
        (lambda registry: registry.register_panel("toolbar")(lambda page: None), "panel 'toolbar.children'"),
        (lambda registry: registry.register_dialog("help", "Help")(lambda page: []), "dialog 'help'"),
        (lambda registry: registry.register_tab("cases", "Cases")(list), "tab 'cases'"),
        (lambda registry: registry.add_tool(REGISTRY.tools["cap"]), "tool 'cap'"),
    ],
)
def test_registry_rejects_duplicate_name(register, message):
    registry = Registry()
    register(registry)
    with pytest.raises(ValueError, match=f"Duplicate {message}"):
        Registry([REGISTRY, registry])
    with pytest.raises(ValueError, match=f"Duplicate {message}"):
        register(registry)


@pytest.mark.parametrize("component_id", ["toolbar", "entries", "notice", "screen"])
def test_registry_rejects_duplicate_component_id(component_id):
    registry = Registry([REGISTRY])
    registry.register_tab("drift", "Drift")(lambda: [html.Div(id=component_id)])
    with pytest.raises(ValueError, match=f"Duplicate component id '{component_id}'"):
        check_page_layouts(registry, html.Div(id="screen"))


def test_registry_adds_tab(serve, monkeypatch):
    registry = Registry()
    registry.register_tab("drift", "Drift")(lambda: [html.Div(id="drift-summary")])
    registry.register_panel("drift-summary", "drift")(lambda page: f"Revision {page.review.revision}")
    monkeypatch.setattr(application, "FEATURE_REGISTRIES", (*application.FEATURE_REGISTRIES, registry))
    page = DashboardClient(serve().url).open_files(PNEUMONIA_MODEL_PATH)
    page.open_page(f"?review={page.view['review']}&tab=drift")
    assert page.read_text("drift-summary") == f"Revision {page.view['revision']}"
    assert "1 to 6" in page.send_command("open_dialog", name="help").read_text("dialog-body")
