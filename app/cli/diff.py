"""`ebm-workbench diff`."""

from pathlib import Path
from typing import Annotated

import typer
lazy import msgspec

from app.cli.paths import load_model_file, validate_output_path
from app.cli.replay import CounterpartClassOption
lazy from app.report import render_diff_page
lazy from ebm_engine.evaluation import model_diff
lazy from ebm_engine.file_io import open_compressed_writer


def diff_models(
    first: Annotated[Path, typer.Argument(help="A model file.")],
    second: Annotated[Path, typer.Argument(help="The model to compare it with.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Also write an HTML page that overlays their graphs."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every term as JSON.")] = False,
    positive_class: CounterpartClassOption = None,
) -> None:
    """Rank the terms of two models by their score difference (second minus first)."""

    validate_output_path(output, "html", first, second)
    result = model_diff.diff(load_model_file(first).model, load_model_file(second).model, positive_class)
    if output is not None:
        names = (first.name, second.name) if first.name != second.name else (str(first), str(second))
        with open_compressed_writer(output) as file:
            file.write(render_diff_page(result, names).encode())
    if as_json:
        terms = [
            {
                "features": term_diff.key,
                "presence": term_diff.presence,
                "mean": term_diff.mean_difference,
                "largest": term_diff.largest_difference,
                "place": term_diff.location,
            }
            for term_diff in result.terms
        ]
        typer.echo(
            msgspec.json.format(msgspec.json.encode({"intercept": result.intercept.tolist(), "terms": terms}))
        )
        return
    differing_terms = result.differing
    title_width = min(40, max([4, *(len(term.title) for term in differing_terms)]))
    if differing_terms:
        typer.echo(f"{'Term':{title_width}}  {'Mean':>9}  {'Largest':>10}  Where")
    for term in differing_terms:
        presence_suffix = f" ({term.presence})" * (term.presence != "both")
        typer.echo(
            f"{term.title:{title_width}}  {term.mean_difference:9.3g}  {term.largest_difference:+10.3g}  "
            f"{term.location}{presence_suffix}"
        )
    typer.echo(f"{len(differing_terms)} of {len(result.terms)} terms differ. {result.intercept_sentence}")
