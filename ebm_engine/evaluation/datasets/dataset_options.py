"""The options with which a command or a Python caller states how a table is read, and their application."""

from collections.abc import Iterable, Mapping

import pandas as pd
from msgspec import Struct, field
from msgspec.structs import replace

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.binding_inference import (
    infer_target,
    list_target_values,
    match_columns,
    with_target,
)
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.mapping_file import MappingFile, apply_mapping_file
from ebm_engine.evaluation.datasets.outcome_choice import (
    describe_outcome_question,
    replace_adverse_class,
    replace_positive_class,
)
from ebm_engine.evaluation.datasets.sampling_question import SamplingRole, answer_sampling_question
from ebm_engine.formatting import format_list
from ebm_engine.model import Model
from ebm_engine.model.text_values.normalization import DecimalSeparator
from ebm_engine.parsing.headers import build_header_matcher, find_columns
from ebm_engine.parsing.mismatches import AMBIGUOUS_KINDS, Mismatch
from ebm_engine.parsing.notation import Notation

_ROLES = ("target", "weight", "exposure", "offset", "group", "date")
_PYTHON_SYNTAX = {
    "target": "target=COLUMN",
    "outcome_classes": "outcome_classes={VALUE: CLASS}",
    "weight": "weight=COLUMN",
    "exposure": "exposure=COLUMN",
    "offset": "offset=COLUMN",
    "no_weights": "no_weights=True",
    "no_offset": "no_offset=True",
    "decimal_separator": "decimal_separator='.' or ','",
}


class DatasetOptions(Struct, frozen=True, kw_only=True):
    """Explicit settings for a table. A field with its default value is inferred. Fields override `mapping_file`."""

    #: How the caller sets each field, for messages.
    syntax: Mapping[str, str] = field(default_factory=_PYTHON_SYNTAX.copy)
    target: str | None = None
    outcome_classes: Mapping[str, str] = {}
    weight: str | None = None
    exposure: str | None = None
    offset: str | None = None
    #: Whether the table has no weights, or no exposure or offset. Each applies only if no such column is given.
    no_weights: bool = False
    no_offset: bool = False
    group: str | None = None
    date: str | None = None
    #: Column names by feature name.
    columns: Mapping[str, str] = {}
    mapping_file: MappingFile | None = None
    decimal_separator: DecimalSeparator = None
    treat_as_missing: bool = False
    positive_class: str | None = None
    adverse_class: str | None = None
    threshold: float | None = None

    @property
    def role_columns(self) -> list[str]:
        """The names of the given outcome, weight, exposure, offset, group and date columns."""
        return [name for role in _ROLES if (name := getattr(self, role)) is not None]

    @property
    def column_names(self) -> list[str]:
        """The names of all columns that the options refer to."""
        file_columns = [] if self.mapping_file is None else self.mapping_file.column_names
        return [*self.columns.values(), *self.role_columns, *file_columns]


def _apply_feature_options(
    model: Model, frame: pd.DataFrame, binding: Binding, options: DatasetOptions
) -> Binding:
    """Apply the options that determine the features' values. Only the column names of `frame` are used."""
    columns = dict(zip(options.columns, find_columns(frame, options.columns.values()), strict=True))
    if (mapping_file := options.mapping_file) is not None:
        mapping_file = replace(mapping_file, columns=mapping_file.columns | columns)
        binding = apply_mapping_file(model, mapping_file, binding, frame.columns)
    if options.decimal_separator is not None:
        separators = dict.fromkeys(binding.decimal_separators, options.decimal_separator)
        binding = replace(binding, decimal_separators=separators)
    return replace(
        binding,
        columns=binding.columns | columns,
        unreadable_as_missing=binding.unreadable_as_missing or options.treat_as_missing,
    )


def build_scoring_binding(model: Model, frame: pd.DataFrame, options: DatasetOptions) -> Binding:
    """Build a binding of the features alone, with no outcome or other role column, from the header of `frame`."""
    binding = _apply_feature_options(model, frame, Binding(columns=match_columns(model, frame)), options)
    return Binding(
        columns=binding.columns,
        mappings=binding.mappings,
        decimal_separators=binding.decimal_separators,
        unreadable_as_missing=binding.unreadable_as_missing,
    )


def _apply_role_options(
    model: Model, frame: pd.DataFrame, binding: Binding, options: DatasetOptions
) -> Binding:
    if options.exposure is not None and options.offset is not None:
        raise InputError(f"Pass either {options.syntax['exposure']} or {options.syntax['offset']}, not both.")
    answers: dict[SamplingRole, str | None] = {}
    if options.weight is not None or options.no_weights:
        answers["weight"] = options.weight
    if options.exposure is not None:
        answers["exposure"] = options.exposure
    elif options.offset is not None or options.no_offset:
        answers["offset"] = options.offset
    for role, column in answers.items():
        binding = answer_sampling_question(model, frame, binding, role, column)
    role_columns = {"group": options.group, "date": options.date}
    return replace(
        binding, **{role: find_columns(frame, [name])[0] for role, name in role_columns.items() if name}
    )


def _describe_outcome_remedy(frame: pd.DataFrame, binding: Binding, options: DatasetOptions) -> str:
    """Name the option that determines the outcome column of `binding`, or the classes of its values."""
    if binding.target is None:
        return f"Name it with {options.syntax['target']}."
    values = format_list(list_target_values(frame, binding.target))
    return f"Its values are {values}; map them with {options.syntax['outcome_classes']}."


def _apply_outcome_options(
    model: Model, frame: pd.DataFrame, binding: Binding, options: DatasetOptions
) -> Binding:
    """Apply `target` and `outcome_classes`. Raise InputError if one is given and the outcomes are still unknown."""
    if options.target is None and not options.outcome_classes:
        return binding
    column = binding.target if options.target is None else find_columns(frame, [options.target])[0]
    if column is None:
        option_name = options.syntax["outcome_classes"].replace("=", " ").split()[0]
        question = describe_outcome_question(model, binding) or ""
        raise InputError(f"{option_name} needs {options.syntax['target']}. {question}".strip())
    if options.outcome_classes or column != binding.target or binding.needs_outcome_classes:
        binding = with_target(model, frame, binding, column, options.outcome_classes)
    if binding.needs_outcome_classes:
        question = describe_outcome_question(model, binding) or ""
        raise InputError(f"{question} {_describe_outcome_remedy(frame, binding, options)}")
    return binding


def apply_dataset_options(
    model: Model, frame: pd.DataFrame, binding: Binding, options: DatasetOptions
) -> Binding:
    """Return a copy of `binding`, a proposed or stored binding of `frame`, with `options` applied."""
    initial_binding = binding
    binding = _apply_feature_options(model, frame, binding, options)
    if options.decimal_separator is not None:
        evidence = Notation.from_frame(frame).evidence
        separators = {name: options.decimal_separator for name in evidence if evidence[name].is_ambiguous}
        binding = replace(binding, decimal_separators=binding.decimal_separators | separators)
    binding = _apply_role_options(model, frame, binding, options)
    # Mapped features change the predictions, which are the evidence for the outcome column.
    if binding != initial_binding and binding.target_candidates and options.target is None:
        binding = infer_target(model, frame, binding)
    binding = _apply_outcome_options(model, frame, binding, options)
    if options.positive_class is not None:
        binding = replace_positive_class(model, binding, options.positive_class)
    if options.adverse_class is not None:
        binding = replace_adverse_class(model, binding, options.adverse_class)
    return binding if options.threshold is None else replace(binding, threshold=options.threshold)


def _describe_sampling_remedy(dataset: Dataset, options: DatasetOptions) -> str | None:
    """Return the pending sampling question of `dataset` with the options that answer it, or None."""
    if (question := dataset.sampling_question) is None:
        return None
    roles = dict.fromkeys([question.role, *(candidate.role for candidate in question.candidates)])
    column_options = " or ".join(options.syntax[role] for role in roles)
    refusal_option = options.syntax["no_weights" if question.role == "weight" else "no_offset"]
    return f"{question.message} Pass {column_options}, or {refusal_option} if the table has none."


def describe_open_questions(dataset: Dataset, options: DatasetOptions) -> list[str]:
    """Describe each question that keeps `dataset` from having outcomes, with the options that answer it."""
    messages = []
    if question := describe_outcome_question(dataset.model, dataset.binding):
        remedy = _describe_outcome_remedy(dataset.frame, dataset.binding, options)
        messages.append(f"{question} No outcomes are used. {remedy}")
    if message := _describe_sampling_remedy(dataset, options):
        messages.append(message + " Until then, no outcomes are used." * dataset.binding.has_outcomes)
    return messages


def drop_absent_columns(frame: pd.DataFrame, options: DatasetOptions) -> DatasetOptions:
    """Return `options`, which serve several tables, without the role columns that `frame` lacks or has empty."""
    match_column = build_header_matcher(frame.columns)
    for role in _ROLES:
        if (name := getattr(options, role)) is None:
            continue
        if (column := match_column(name)) is None or not frame[column].count():
            options = replace(options, **{role: None})
            options = replace(options, outcome_classes={}) if role == "target" else options
    return options


def require_option_columns(binding: Binding, options: DatasetOptions) -> None:
    """Raise InputError if `binding` has outcomes, but lacks a weight, exposure or offset that `options` name."""
    for role, refusal in (("weight", "no_weights"), ("exposure", "no_offset"), ("offset", "no_offset")):
        name = getattr(options, role)
        if binding.has_outcomes and name and getattr(binding, role) is None and not getattr(options, refusal):
            raise InputError(
                f"The table has no {role} in a column '{name}'. If only other tables have one, "
                f"add {options.syntax[refusal]}."
            )


def reject_pending_question(dataset: Dataset, options: DatasetOptions) -> None:
    """Raise InputError if `dataset` has an outcome column whose metrics depend on an unanswered sampling question."""
    if dataset.binding.has_outcomes and (message := _describe_sampling_remedy(dataset, options)):
        raise InputError(message)


def reject_ambiguous_numbers(report: Iterable[Mismatch], options: DatasetOptions) -> None:
    """Raise InputError, with the option that resolves it, if `report` has a column with an ambiguous number format."""
    if ambiguous := [mismatch for mismatch in report if mismatch.kind in AMBIGUOUS_KINDS]:
        messages = [mismatch.problem for mismatch in ambiguous]
        if any(mismatch.kind == "ambiguous_separator" for mismatch in ambiguous):
            messages.append(f"Pass {options.syntax['decimal_separator']}.")
        raise InputError(" ".join(messages))
