"""`ebm-workbench replay`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from app.cli.paths import load_model_file, validate_output_path
lazy from ebm_engine.errors import InputError
lazy from ebm_engine.formats.documents.writer import iterate_document_chunks, save_json
lazy from ebm_engine.formats.replaying import carry_over

CounterpartClassOption = Annotated[
    str | None,
    typer.Option(
        help="The retrained model's positive class, if the two binary models have different class labels."
    ),
]


def replay_history(
    edited: Annotated[Path, typer.Argument(help="A reviewed model, exported with its history.")],
    new: Annotated[Path, typer.Argument(help="The retrained model.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The output file for the edited retrained model.")
    ],
    positive_class: CounterpartClassOption = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail without writing the output if any edit cannot be replayed.")
    ] = False,
) -> None:
    """Replay a review's edits on a retrained model, and list those that no longer apply."""

    validate_output_path(output, "json", edited, new)
    document, result, contradictions = carry_over(
        load_model_file(edited), load_model_file(new), positive_class
    )
    if result.is_mirrored:
        typer.echo("The new model lists the two classes the other way round, so every sign was turned.")
    for entry, status, remarks in result.outcomes:
        typer.echo("\n    ".join([f"{status.capitalize()}: {entry.summary}", *remarks]))
    for finding in contradictions:
        typer.echo(finding.message)
    if strict and result.left_out:
        raise InputError("--strict requires every edit to be replayed; nothing was written.")
    save_json(iterate_document_chunks(document), output)
    counts = ", ".join(
        f"{count} {status}"
        for status, count in Counter(outcome.status for outcome in result.outcomes).items()
    )
    typer.echo(f"Wrote {output}: {counts}.")
