"""`ebm-workbench update`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
lazy from rich.console import Console
lazy from rich.table import Table

from app.cli.dataset_options import DatasetArguments, add_dataset_options, print_match_report
from app.cli.paths import load_model_file, validate_output_path
lazy from ebm_engine.editing.history import propose
lazy from ebm_engine.evaluation.datasets.dataset_options import reject_pending_question
lazy from ebm_engine.evaluation.datasets.outcome_choice import require_outcomes
lazy from ebm_engine.evaluation.notes import standing
lazy from ebm_engine.file_io import compute_digest
lazy from ebm_engine.formats.dataset_loading import build_dataset, read_frame
lazy from ebm_engine.formats.documents.document import append_proposal
lazy from ebm_engine.formats.documents.writer import iterate_document_chunks, save_json
lazy from ebm_engine.model.exposure import copy_offset_declaration
lazy from ebm_engine.updating.comparison import compare_updates
lazy from ebm_engine.updating.summary import describe_proposal, format_update_table


@add_dataset_options
def update_model(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    data: Annotated[Path, typer.Option(metavar="FILE", help="The table to update the model for.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The output file for the updated model.")
    ] = None,
    step: Annotated[
        Literal["intercept", "slope", "scales", "reshape"] | None,
        typer.Option(help="The update to write. By default, the proposed one."),
    ] = None,
    reason: Annotated[str, typer.Option(help="The reason to record in the history.")] = "",
    author: Annotated[str, typer.Option(help="The author to record in the history.")] = "",
    *,
    dataset_arguments: DatasetArguments,
) -> None:
    """Compare increasingly large updates of a model for a table, and write the smallest one that fits."""
    if output is None and (step or reason or author):
        raise typer.BadParameter("--step, --reason and --author need --output.")
    validate_output_path(output, "json", model, data)
    document = load_model_file(model)
    original = copy_offset_declaration(document.original, document.model)
    options = dataset_arguments.parse_options(original)
    frame = read_frame(original, data, options)
    dataset = build_dataset(
        original, frame, options, compute_digest(data) if data.is_file() else "", data.name
    )
    reject_pending_question(dataset, options)
    print_match_report(dataset, options)
    require_outcomes(original, dataset.binding)
    comparison = compare_updates(
        original,
        document.model,
        dataset.rows,
        dataset.target,
        entries=document.entries,
        expectations=standing(document.notes, document.model).expectations,
        table_name=dataset.binding.table_name,
        table_hash=dataset.binding.table_hash,
    )
    header, rows = format_update_table(document.model, comparison)
    table = Table(*header, box=None)
    for row in rows:
        table.add_row(*row)
    Console().print(table)
    typer.echo(describe_proposal(document.model, comparison))
    if output is None:
        return
    summary = "the model is unchanged"
    if (edit := comparison.get_edit(step)) and not (proposal := propose(document.model, [edit])).is_empty:
        document, summary = append_proposal(document, proposal, author, reason), proposal.summary
    save_json(iterate_document_chunks(document), output)
    typer.echo(f"Wrote {output}: {summary}.")
