"""`ebm-workbench findings`."""

import json
from pathlib import Path
from typing import Annotated

import typer
lazy import msgspec

from app.cli.dataset_options import DatasetArguments, add_dataset_options, print_match_report
from app.cli.outcome_options import AdverseClassOption, PositiveClassOption
from app.cli.paths import load_model_file
from ebm_engine.formatting import format_count
lazy from ebm_engine.editing.class_complement import restate_edit
lazy from ebm_engine.editing.expectations import RULES, Expectation
lazy from ebm_engine.evaluation.findings import Scanner
lazy from ebm_engine.evaluation.notes import standing
lazy from ebm_engine.formats.dataset_loading import build_dataset, read_frame
lazy from ebm_engine.model.exposure import copy_offset_declaration


@add_dataset_options
def list_findings(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An evaluation dataset, for exact counts and values.")
    ] = None,
    *,
    dataset_arguments: DatasetArguments,
    positive_class: PositiveClassOption = None,
    adverse_class: AdverseClassOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a ranked JSON list.")] = False,
    rises: Annotated[
        list[str] | None,
        typer.Option(
            "--should-rise",
            metavar="FEATURE",
            help="Check that predictions never decrease with this feature. Repeatable.",
        ),
    ] = None,
    falls: Annotated[
        list[str] | None,
        typer.Option(
            "--should-fall",
            metavar="FEATURE",
            help="Check that predictions never increase with this feature. Repeatable.",
        ),
    ] = None,
    never_lowers: Annotated[
        list[str] | None,
        typer.Option(
            "--should-not-lower-risk",
            metavar="FEATURE",
            help="Check that no value of this feature scores below its reference value. Repeatable.",
        ),
    ] = None,
    class_label: Annotated[
        str | None,
        typer.Option("--class", metavar="CLASS", help="The class that the three rule options apply to."),
    ] = None,
) -> None:
    """List suspicious shapes in a model, in order of priority. The model is not modified."""

    dataset_arguments.require_data(data)
    if class_label is not None and not (rises or falls or never_lowers):
        raise typer.BadParameter("--class needs --should-rise, --should-fall or --should-not-lower-risk.")
    document = load_model_file(model)
    original, current_model, dataset = document.original, document.model, None
    if data is not None:
        original = copy_offset_declaration(original, current_model)
        options = dataset_arguments.parse_options(original)
        dataset = build_dataset(original, read_frame(original, data, options), options, table_name=data.name)
        print_match_report(dataset, options)
    scanner = Scanner(
        original, dataset, positive_class=positive_class or class_label, adverse_class=adverse_class
    )
    # Unless --class says otherwise, a direction refers to the positive class and "risk" to the adverse one.
    is_first_adverse = scanner.adverse_class is not None and scanner.adverse_class == original.class_names[0]
    risk_class = (
        scanner.adverse_class if is_first_adverse else positive_class if original.n_outputs > 1 else None
    )
    expectations = [
        Expectation(original.get_feature(name).name, rule, class_label or default_class)
        for rule, names, default_class in zip(
            RULES, (rises, falls, never_lowers), (positive_class, positive_class, risk_class), strict=True
        )
        for name in names or ()
    ]
    review_state = standing(document.notes, current_model)
    all_findings = scanner.scan(current_model, [*review_state.expectations, *expectations])
    open_findings = review_state.filter_open_findings(all_findings)
    if n_dismissed := len(all_findings) - len(open_findings):
        typer.echo(f"Left out: {format_count(n_dismissed, 'finding')} that the review dismissed.", err=True)
    if as_json:
        typer.echo(json.dumps(msgspec.to_builtins(open_findings), indent=2))
        return
    for rank, finding in enumerate(open_findings, 1):
        edit_descriptions = "; ".join(
            restate_edit(edit, scanner.is_complement).format_description(current_model)
            for edit in finding.edits[:3]
        )
        overflow_suffix = f"; and {len(finding.edits) - 3:,} more" if len(finding.edits) > 3 else ""
        typer.echo(f"{rank:>3}. {finding.title}: {finding.message}")
        if finding.edits:
            typer.echo(f"     Possible fix: {edit_descriptions}{overflow_suffix}.")
    if not open_findings:
        typer.echo("Nothing stands out.")
