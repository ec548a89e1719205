"""The names in docs/api.md exist, with the documented parameters and members."""

import annotationlib
import doctest
import inspect
import re

import pytest

import ebm_engine
from ebm_engine import editing
from ebm_engine.estimators.ebm import build_estimator
from tests.support.api_reference import ESTIMATOR_NAMES, get_owner, read_api_entries
from tests.support.factories import generate_model
from tests.support.paths import ROOT

ENTRIES = read_api_entries()
MODEL_SEEDS = {"ExplainableBoostingClassifier": 2, "ExplainableBoostingRegressor": 0}
TERM_EDITS = "Flatten SetValue Shift Rescale Cap Monotonize Interpolate Smooth Simplify Draw Restore"
SCIKIT_LEARN_METHODS = ("score", "get_params", "set_params")
RELEASED_OBJECTS = {
    str(entry): getattr(get_owner(entry), entry.path[-1], None)
    for entry in ENTRIES
    if not entry.is_fitted_attribute and entry.path[-1] not in SCIKIT_LEARN_METHODS
}
FUNCTIONS = {name: value for name, value in RELEASED_OBJECTS.items() if inspect.isroutine(value)}
CLASSES = {
    name: value
    for name, value in RELEASED_OBJECTS.items()
    if inspect.isclass(value) and not issubclass(value, BaseException)
}
RESULT_ATTRIBUTES = [
    entry
    for entry in ENTRIES
    if len(entry.path) > 1
    and get_owner(entry).__name__ not in ESTIMATOR_NAMES
    and str(entry) not in FUNCTIONS
]


def parse_section_names(documented, title):
    """Return the names that the numpydoc section `title` describes."""
    section = re.search(
        rf"^{title}\n-+\n(.*?)(?:\n\n[\w ]+\n-+\n|\Z)", inspect.getdoc(documented), re.M | re.S
    )
    headings = (
        re.findall(r"^([*\w][*\w, ]*?)(?: : .*)?$(?=\n +\S)", section[1], re.MULTILINE) if section else []
    )
    return [name for heading in headings for name in re.findall(r"\w+", heading)]


@pytest.mark.parametrize("entry", [entry for entry in ENTRIES if not entry.is_fitted_attribute], ids=str)
def test_released_name_has_documented_parameters(entry):
    owner, name = get_owner(entry), entry.path[-1]
    assert hasattr(owner, name) or name in owner.__static_attributes__
    if entry.parameters:
        signature = inspect.signature(getattr(owner, name))
        signature.bind_partial(**{keyword: None for keyword in entry.parameters if keyword != "*"})
        positional = list(entry.parameters[: (*entry.parameters, "*").index("*")])
        assert [keyword for keyword in signature.parameters if keyword != "self"][
            : len(positional)
        ] == positional


@pytest.mark.parametrize("name", TERM_EDITS.split())
def test_term_edit_has_selection_fields(name):
    parameters = inspect.signature(getattr(editing, name)).parameters
    assert set(parameters) >= {"term", "where", "class_label", "along", "unit", "is_complement"}


def test_reference_lists_package_exports():
    assert {entry.path[0] for entry in ENTRIES if entry.module == "ebm_engine"} == set(ebm_engine.__all__)


def test_reference_lists_imports_of_manual():
    manual = "\n".join(page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    imported = {
        f"{module}.{name}"
        for module, names in re.findall(r"^from ((?:ebm_engine|app)\S*) import ([\w, ]+)", manual, re.M)
        for name in re.findall(r"\w+", names)
    }
    assert imported
    assert imported <= set(map(str, ENTRIES))


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_estimator_documents_fitted_attributes(name):
    estimator = build_estimator(generate_model(MODEL_SEEDS[name]))
    attributes = {attribute for attribute in vars(estimator) if attribute.endswith("_")}
    assert set(parse_section_names(type(estimator), "Attributes")) == attributes
    assert {e.path[-1] for e in ENTRIES if e.path[0] == name and e.is_fitted_attribute} == attributes


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_estimator_documents_parameter_defaults(name):
    estimator_type = getattr(ebm_engine, name)
    documented = re.findall(r"^(\w+) : .*, default=(.*)$", inspect.getdoc(estimator_type), re.MULTILINE)
    parameters = inspect.signature(estimator_type).parameters.values()
    assert documented == [(parameter.name, repr(parameter.default)) for parameter in parameters]


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_estimator_docstring_example_runs(name):
    estimator_type = getattr(ebm_engine, name)
    example = doctest.DocTestParser().get_doctest(estimator_type.__doc__, {name: estimator_type}, name, "", 0)
    assert tuple(doctest.DocTestRunner().run(example)) == (0, 2)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_docstring_matches_signature(name):
    function = FUNCTIONS[name]
    signature = inspect.signature(function)
    assert set(parse_section_names(function, "Parameters")) == set(signature.parameters) - {"self"}
    has_result_section = (
        re.search(r"^(Returns|Yields)\n-", inspect.getdoc(function), re.MULTILINE) is not None
    )
    assert has_result_section == (signature.return_annotation is not None)


@pytest.mark.parametrize("name", CLASSES)
def test_class_docstring_describes_constructor_parameters(name):
    documented = [
        *parse_section_names(CLASSES[name], "Parameters"),
        *parse_section_names(CLASSES[name], "Attributes"),
    ]
    assert set(documented) >= set(inspect.signature(CLASSES[name]).parameters)


@pytest.mark.parametrize("name", FUNCTIONS | CLASSES)
def test_signature_has_specific_types(name):
    signature = inspect.signature(RELEASED_OBJECTS[name], annotation_format=annotationlib.Format.STRING)
    annotations = {
        parameter.name: parameter.annotation
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    }
    if name in FUNCTIONS:
        annotations["return"] = signature.return_annotation
    assert {
        key: annotation
        for key, annotation in annotations.items()
        if annotation is inspect.Signature.empty or re.search(r"\bAny\b", str(annotation))
    } == {}


@pytest.mark.parametrize("entry", RESULT_ATTRIBUTES, ids=str)
def test_result_attribute_is_documented(entry):
    owner, name = get_owner(entry), entry.path[-1]
    member = getattr(owner, name, None)
    documented = parse_section_names(owner, "Attributes") + parse_section_names(owner, "Parameters")
    assert name in documented or (isinstance(member, property) and member.__doc__)
