"""The list of a dataset's mappings, and the controls that add, remove, copy, download and load them."""

from typing import Any

from dash import html

from app.dashboard.components.inputs import build_dropdown
from app.dashboard.components.widgets import (
    build_button,
    build_command_attributes,
    build_row,
    build_upload_button,
)
from app.dashboard.datasets.mapping_editor import OUTCOME_OPTION, edit_mapping, load_displayed_dataset
from app.dashboard.framework.context import RequestContext
from app.dashboard.framework.registry import Registry
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.mapping_file import inherit_mappings
from ebm_engine.evaluation.datasets.problems.detection import list_offered_remedies, list_problems
from ebm_engine.evaluation.datasets.problems.problem import Remedy, apply_remedy
from ebm_engine.parsing.column_mapping import ColumnMapping
from ebm_engine.parsing.mapping_descriptions import describe_mapping

registry = Registry()

_MAX_LISTED_MAPPINGS = 60
_MAX_OFFERS = 2


def load_other_datasets(context: RequestContext) -> dict[str, Dataset]:
    """Return each readable dataset other than the displayed one, by id."""
    score_caches, displayed = context.lookups.load_score_caches(), context.lookups.dataset
    return {
        dataset.id: score_caches[dataset.name].table
        for dataset in context.review.datasets
        if dataset.name in score_caches and displayed and dataset.id != displayed.id
    }


def _describe_reading(feature: str, column: str | None, mapping: ColumnMapping) -> str:
    """Describe how `feature`, or the outcome if it is "", is read from `column`."""
    subject = f"'{feature}'" if feature else f"The outcome '{column}'"
    if feature and column != feature:
        subject += f" is read from '{column}'"
    return ": ".join(filter(None, [subject, describe_mapping(mapping)]))


def _list_mapped_features(binding: Binding) -> list[str]:
    """List the features that have a mapping or a column of another name, and "" if the outcome has a mapping."""
    features = [
        feature
        for feature, column in binding.columns.items()
        if column is not None and (column != feature or feature in binding.mappings)
    ]
    return features if binding.get_mapping("").is_identity else ["", *features]


def _render_mapping(binding: Binding, feature: str) -> html.Li:
    mapping, column = binding.get_mapping(feature), binding.columns[feature] if feature else binding.target
    buttons = [build_button("Change…", build_command_attributes(edit_mapping, feature=feature), "link")]
    if not mapping.is_identity:
        buttons.append(
            build_button("Remove", build_command_attributes(remove_mapping, feature=feature), "link")
        )
    return html.Li([html.Span(_describe_reading(feature, column, mapping)), *buttons])


def _list_new_remedies(dataset: Dataset, other: Binding) -> list[Remedy]:
    """List the mappings of `other` that are offered for `dataset`, except those that its problems already propose."""
    proposed = [remedy for problem in list_problems(dataset) for remedy in problem.remedies]
    return [remedy for remedy in list_offered_remedies(dataset, other) if remedy not in proposed]


def _render_offers(context: RequestContext, dataset: Dataset) -> list[html.Div]:
    """Render the mappings of other datasets that could resolve problems of `dataset`, each set with its button."""
    offers: dict[str, html.Div] = {}
    for other in context.review.datasets:
        if remedies := _list_new_remedies(dataset, other.binding):
            readings = ". ".join(
                _describe_reading(item.feature, item.column, item.mapping) for item in remedies
            )
            offer = build_row(
                html.Span(f"{other.name} has mappings that may apply here. {readings}.", className="grow"),
                build_button(
                    "Use them here", build_command_attributes(use_offered_mappings, dataset_id=other.id)
                ),
                css_class="summary",
            )
            offers.setdefault(readings, offer)
    return list(offers.values())[:_MAX_OFFERS]


def _get_mappings_url(context: RequestContext) -> str:
    return (
        f"reviews/{context.review.id}/datasets/{context.review.get_dataset(context.view.dataset).id}/mappings"
    )


def render_active_mappings(context: RequestContext, dataset: Dataset) -> list[Any]:
    """Render the mappings of `dataset`, which is the displayed dataset, and the controls that change them."""
    binding, features = dataset.binding, _list_mapped_features(dataset.binding)
    items = [_render_mapping(binding, feature) for feature in features[:_MAX_LISTED_MAPPINGS]]
    if len(features) > len(items):
        items.append(html.Li(f"And {len(features) - len(items):,} more."))
    options = {OUTCOME_OPTION: f"The outcome ({binding.target})"} if binding.has_outcomes else {}
    options |= {feature.name: feature.title for feature in dataset.model.used_features}
    sources = {
        other.id: other.name
        for other in context.review.datasets
        if other is not context.lookups.dataset and _list_mapped_features(other.binding)
    }
    controls = build_row(
        html.H3("Mappings", className="grow"),
        build_dropdown(
            context, "mappings.add", "Map a column", options, None, False, w=150, placeholder="Map a column…"
        ),
        build_dropdown(
            context,
            "mappings.copy",
            "Copy mappings from",
            sources,
            None,
            False,
            w=130,
            placeholder="Copy from…",
        )
        if sources
        else None,
        build_upload_button("Load a file…", _get_mappings_url(context)),
        build_button(
            "Download",
            build_command_attributes(download_mappings),
            title="A file for the next table, and for --mapping",
        ),
    )
    return [
        controls,
        *_render_offers(context, dataset),
        html.Ul(items, className="report mappings") if items else None,
    ]


@registry.register_field_hook("mappings.")
def handle_mapping_choice(context: RequestContext, name: str) -> None:
    """Open the editor of the feature in "mappings.add", or copy the mappings of the dataset in "mappings.copy"."""
    value = context.form.find_text(f"mappings.{name}")
    context.form.set_value(f"mappings.{name}", None)
    if value is None:
        return
    if name == "add":
        edit_mapping(context, "" if value == OUTCOME_OPTION else value)
        return
    dataset, source = load_displayed_dataset(context), context.review.get_dataset(value)
    binding = inherit_mappings(dataset.binding, source.binding, dataset.frame.columns)
    if binding == dataset.binding:
        raise InputError(f"{source.name} has no further mappings for the columns of this dataset.")
    context.write_binding(binding)
    context.show_notice(f"The mappings of {source.name} are copied.")


@registry.register_command("use_offered_mappings")
def use_offered_mappings(context: RequestContext, dataset_id: str) -> None:
    dataset = load_displayed_dataset(context)
    binding = dataset.binding
    for remedy in _list_new_remedies(dataset, context.review.get_dataset(dataset_id).binding):
        binding = apply_remedy(binding, remedy)
    context.write_binding(binding)


@registry.register_command("remove_mapping")
def remove_mapping(context: RequestContext, feature: str) -> None:
    context.write_binding(load_displayed_dataset(context).binding.replace_mapping(feature, ColumnMapping()))


@registry.register_command("download_mappings")
def download_mappings(context: RequestContext) -> None:
    context.effects["download"] = _get_mappings_url(context)
