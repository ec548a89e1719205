"""`ebm-workbench train`."""

import re
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
lazy import pandas as pd
lazy from rich.console import Console
lazy from rich.progress import Progress, TimeElapsedColumn

from app.cli.paths import validate_output_path
from app.cli.table_options import DECIMAL_REMEDY, DECIMAL_SEPARATORS, DecimalOption
from ebm_engine.formatting import format_count
lazy from ebm_engine.errors import InputError
lazy from ebm_engine.formats.column_types import ColumnProposal, propose_columns
lazy from ebm_engine.formats.documents.document import Document
lazy from ebm_engine.formats.documents.writer import iterate_document_chunks, save_json
lazy from ebm_engine.formats.tables.reader import read_table
lazy from ebm_engine.parsing.headers import find_columns
lazy from ebm_engine.parsing.mismatches import NOTICES_KEY
lazy from ebm_engine.parsing.notation import AmbiguousNumberError, apply_decimal_separator
lazy from ebm_engine.recipes.column_selection import select_columns
lazy from ebm_engine.recipes.pipeline import train_recipe
lazy from ebm_engine.recipes.row_selection import select_recipe_rows
lazy from ebm_engine.recipes.sampling_columns import detect_sampling_columns
lazy from ebm_engine.recipes.specification import Recipe, Split
lazy from ebm_engine.recipes.splitting import UnlabelledRowsError, UnreadableValuesError
lazy from ebm_engine.training import Progress as TrainingProgress


def _parse_interactions(text: str) -> float | str:
    return int(text) if text.isdecimal() else float(text) if re.fullmatch(r"\d*\.\d+", text) else text


def _parse_monotone(frame: pd.DataFrame, texts: list[str]) -> dict[str, Literal["up", "down"]]:
    directions: dict[str, Literal["up", "down"]] = {}
    for text in texts:
        name, _, direction_text = text.rpartition("=")
        if not name or direction_text.strip().lower() not in ("up", "down"):
            raise InputError(f"--monotone must be FEATURE=up or FEATURE=down, got '{text}'.")
        direction: Literal["up", "down"] = "up" if direction_text.strip().lower() == "up" else "down"
        (feature,) = find_columns(frame, [name])
        if directions.setdefault(feature, direction) != direction:
            raise InputError(f"--monotone gives '{feature}' both directions.")
    return directions


def _parse_where(frame: pd.DataFrame, text: str | None) -> tuple[str, str] | None:
    if text is None:
        return None
    name, _, value = text.partition("=")
    if not name or not value:
        raise InputError(f"--where must be COLUMN=VALUE, got '{text}'.")
    return find_columns(frame, [name])[0], value


def _print_unused_roles(
    frame: pd.DataFrame, recipe: Recipe, proposals: list[ColumnProposal], requested_names: set[str]
) -> None:
    """Print a notice for each feature that looks like a weight or an exposure and is not in `requested_names`."""
    features = [
        proposal
        for proposal in proposals
        if proposal.name in (recipe.columns or ())
        and proposal.name not in (*recipe.reserved_columns, *requested_names)
    ]
    for role, name in detect_sampling_columns(frame, features, recipe.target).items():
        if getattr(recipe, role) is None:
            typer.echo(
                f"'{name}' looks like each row's {role}, but is used as a feature. "
                f"Pass it as --{role} to use it as the {role}, or as --include to confirm that it is a feature.",
                err=True,
            )


def train_from_file(
    data: Annotated[
        Path, typer.Argument(help="A table: CSV, TSV, Excel, Parquet, SPSS, Stata, SAS or ARFF.")
    ],
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The output model file; a .gz suffix compresses it.")
    ],
    objective: Annotated[
        str | None,
        typer.Option(
            help="log_loss for classes; rmse, poisson_deviance and so on for numbers. By default text, two "
            "values, or up to ten integers are classes."
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Exclude a column. Repeatable.")
    ] = None,
    include: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="Include a column that is excluded by default: identifiers, dates, free text. Repeatable.",
        ),
    ] = None,
    continuous: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Read a column as numbers. Repeatable.")
    ] = None,
    nominal: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Read a column's numbers as categories. Repeatable."),
    ] = None,
    weight: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of sample weights.")
    ] = None,
    exposure: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="The column of exposures, such as years at risk. The default objective is then poisson_deviance.",
        ),
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="The column, such as a patient id, whose rows stay on one side of every split.",
        ),
    ] = None,
    monotone: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FEATURE=up|down", help="Make the prediction monotone in a feature. Repeatable."
        ),
    ] = None,
    where: Annotated[
        str | None, typer.Option(metavar="COLUMN=VALUE", help="Train only on the rows that have this value.")
    ] = None,
    interactions: Annotated[
        str | None,
        typer.Option(help="The number of pairs, or a fraction or multiple of the feature count: 0.5, 3x."),
    ] = None,
    outer_bags: Annotated[int | None, typer.Option(help="The number of bags.")] = None,
    max_bins: Annotated[int | None, typer.Option(help="The maximum number of bins in a main effect.")] = None,
    max_rounds: Annotated[int | None, typer.Option(help="The maximum number of boosting rounds.")] = None,
    seed: Annotated[
        int | None, typer.Option(help="The random seed. The same seed gives the same model.")
    ] = None,
    jobs: Annotated[int, typer.Option(help="The number of threads; -1 uses one per core.")] = -1,
    treat_as_missing: Annotated[
        bool, typer.Option("--treat-as-missing", help="Treat unreadable numbers, such as <0.1, as missing.")
    ] = False,
    skip_unlabelled: Annotated[
        bool, typer.Option("--skip-unlabelled", help="Skip rows whose target is missing.")
    ] = False,
    decimal: DecimalOption = None,
) -> None:
    """Train a model on a table. Omitted options have the estimators' defaults."""

    validate_output_path(output, "json", data)
    if output.is_dir() or not output.resolve().parent.is_dir():
        raise InputError(f"--output must be a file path in an existing directory, got '{output}'.")
    options = {"include": include, "ignore": ignore, "nominal": nominal, "continuous": continuous}
    roles = {
        role: name
        for role, name in {"weight": weight, "exposure": exposure, "group": group}.items()
        if name is not None
    }
    frame = read_table(
        data, [target, *roles.values(), *(name for names in options.values() for name in names or ())]
    )
    for notice in frame.attrs.get(NOTICES_KEY, ()):
        typer.echo(notice, err=True)
    frame = apply_decimal_separator(frame, DECIMAL_SEPARATORS.get(decimal))
    (target,) = find_columns(frame, [target])
    overrides = {option: find_columns(frame, names or ()) for option, names in options.items()}
    if target in overrides["nominal"]:
        raise InputError(f"--nominal is for features; --objective log_loss reads '{target}' as classes.")
    if target in overrides["continuous"]:
        raise InputError(f"--continuous is for features; --objective rmse reads '{target}' as numbers.")
    roles = dict(zip(roles, find_columns(frame, roles.values()), strict=True))
    requested_names = {*overrides["include"], *overrides["nominal"], *overrides["continuous"]}
    for role, name in roles.items():
        if name in requested_names:
            raise InputError(f"'{name}' cannot be both the --{role} and a feature.")
    condition = _parse_where(frame, where)
    frame = select_recipe_rows(frame, condition)[0]
    proposals = propose_columns(frame)
    columns = select_columns(proposals, **overrides)
    settings: dict[str, Any] = {
        "outer_bags": outer_bags,
        "max_bins": max_bins,
        "max_rounds": max_rounds,
        "seed": seed,
        **roles,
    }
    recipe = Recipe(
        target=target,
        columns=columns,
        objective=objective,
        split=Split(share=0),
        monotone=_parse_monotone(frame, monotone or []),
        where=condition,
        pairs=None if interactions is None else _parse_interactions(interactions),
        n_jobs=jobs,
        check_size=False,
        unreadable_as_missing=treat_as_missing,
        skip_unlabelled=skip_unlabelled,
        **{name: value for name, value in settings.items() if value is not None},
    )
    _print_unused_roles(frame, recipe, proposals, requested_names)
    progress_bar = Progress(
        *Progress.get_default_columns()[:3], TimeElapsedColumn(), console=Console(stderr=True)
    )
    task = progress_bar.add_task("starting", total=1.0)

    def print_notice(message: object, *_: object, **__: object) -> None:
        progress_bar.console.out(message, highlight=False)

    def update_progress(state: TrainingProgress) -> None:
        # Start `progress_bar` on the first update, so that it is not printed when the table is rejected.
        progress_bar.start()
        progress_bar.update(task, description=state.stage, completed=state.fraction)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = print_notice
            model, training_rows, *_ = train_recipe(
                frame, recipe, progress=update_progress, proposals=proposals, report_notice=print_notice
            )
    except AmbiguousNumberError as error:
        raise InputError(f"{error} {DECIMAL_REMEDY}") from error
    except UnlabelledRowsError as error:
        raise InputError(
            f"{error}\nNothing was trained. Correct the table, or pass --skip-unlabelled."
        ) from error
    except UnreadableValuesError as error:
        raise InputError(
            f"{error}\nNothing was trained. Correct the table, or pass --treat-as-missing or --nominal COLUMN."
        ) from error
    finally:
        if progress_bar.live.is_started:
            progress_bar.stop()
    save_json(iterate_document_chunks(Document(model, model)), output)
    if any(
        proposal.identifier_kind
        and proposal.name not in (*recipe.reserved_columns, *columns, *overrides["ignore"])
        for proposal in proposals
    ):
        typer.echo("To train on a column that was left out, pass --include COLUMN.", err=True)
    kind = f"a classifier of {len(model.classes)} classes" if model.classes else "a regressor"
    sizes = f"{format_count(len(model.terms), 'term')}, from {format_count(len(training_rows), 'row')}"
    typer.echo(f"Wrote {output}: {kind} for '{target}' with {sizes}.", err=True)
