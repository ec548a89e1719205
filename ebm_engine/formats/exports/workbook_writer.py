"""A model's lookup tables as an Excel workbook: a summary, the history, and a sheet for each term."""

import io
import math
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from xlsxwriter import Workbook
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

from ebm_engine.editing.history import Entry
from ebm_engine.errors import InputError
from ebm_engine.evaluation.notes import LeftOut
from ebm_engine.formats.exports.lookup_tables import (
    build_cell_columns,
    build_lookup_table,
    describe_scoring_rule,
    list_score_columns,
)
from ebm_engine.model import Model, Term
from ebm_engine.model.importance import compute_term_importances

#: A sheet has a little over a million rows, and 16,384 columns.
MAX_TERM_SCORES = 1_000_000
_MAX_GRID_COLUMNS = 16_000
_MAX_SHEET_NAME_LENGTH = 31


class _ExactFloat(float):
    """A float that is formatted with all its digits.

    XlsxWriter writes only 16 significant digits, which can round a cut so that values equal to it fall into another
    bin.
    """

    def __format__(self, _specification: str) -> str:
        return repr(self)


def _build_sheet_name(term_number: int, title: str) -> str:
    """Return a valid sheet name. `term_number` keeps it unique after `title` is sanitized and truncated."""
    name = f"{term_number} " + re.sub(r"[\[\]:*?/\\'\x00-\x1f]", "_", title)
    return name.encode("utf-16-le")[: 2 * _MAX_SHEET_NAME_LENGTH].decode("utf-16-le", "ignore").strip()


def _write_row(
    sheet: Worksheet, row_index: int, first_column: int, values: Iterable[Any], style: Format | None = None
) -> None:
    """Write `values` to one row. A string is never interpreted as a formula or a URL."""
    for column_index, value in enumerate(values, first_column):
        if isinstance(value, str):
            if value:
                sheet.write_string(row_index, column_index, value, style)
        elif math.isfinite(value):
            sheet.write_number(row_index, column_index, _ExactFloat(value), style)
        elif math.isinf(value):
            sheet.write_string(row_index, column_index, str(value), style)


class _WorkbookWriter:
    def __init__(self, book: Workbook, model: Model) -> None:
        self._workbook, self._model = book, model
        self._heading_format = book.add_format({"bold": True, "text_wrap": True})
        self._edited_format = book.add_format({"bg_color": "#FFE8CC"})

    def _add_sheet(self, name: str, n_columns: int, width: int) -> Worksheet:
        sheet = self._workbook.add_worksheet(name)
        sheet.set_column(0, n_columns - 1, width)
        return sheet

    def write_summary_sheet(self, sheet_names: Sequence[str]) -> None:
        model = self._model
        metadata_rows: list[Sequence[Any]] = [
            [describe_scoring_rule(model)],
            [],
            ["outcome", model.target_name],
            *([["exposure", model.exposure_name]] if model.exposure_name else []),
            ["link", model.link],
            *([["classes", *model.class_names]] if model.classes else []),
            *(
                [name, model.intercept[output_index]]
                for output_index, name in list_score_columns(model, "intercept")
            ),
            [],
        ]
        titles = [model.format_term_title(term.features) for term in model.terms]
        terms = zip(sheet_names, titles, compute_term_importances(model), strict=True)
        sheet = self._add_sheet("Model", 3, 34)
        for row_index, values in enumerate(
            [*metadata_rows, ["sheet", "term", "mean absolute score"], *terms]
        ):
            _write_row(
                sheet, row_index, 0, values, self._heading_format if row_index == len(metadata_rows) else None
            )

    def write_table_sheet(
        self, name: str, header: Sequence[str], rows: Iterable[Sequence[Any]], width: int = 18
    ) -> None:
        sheet = self._add_sheet(name, len(header), width)
        sheet.freeze_panes(1, 0)
        _write_row(sheet, 0, 0, header, self._heading_format)
        for row_index, values in enumerate(rows, 1):
            _write_row(sheet, row_index, 0, values)

    def write_grid_sheet(self, name: str, term: Term) -> None:
        """Write the interaction `term` as a grid of scores on a new sheet called `name`.

        There is one column per bin of the term's last feature. There is one row per combination of the bins of its
        other features and, in a multiclass model, the class. Edited cells are highlighted.
        """
        row_headers = {
            title: values.repeat(self._model.n_outputs)
            for title, values in build_cell_columns(term.axes[:-1]).items()
        }
        scores = np.moveaxis(term.scores, -1, -2).reshape(-1, term.shape[-1])
        if self._model.n_outputs > 1:
            row_headers["class"] = np.resize(np.array(self._model.class_names, dtype=object), len(scores))
        edited = np.zeros(scores.shape) if term.edited is None else np.moveaxis(term.edited, -1, -2)
        column_headers = build_cell_columns(term.axes[-1:])
        sheet = self._add_sheet(name, len(row_headers) + term.shape[-1], 14)
        sheet.freeze_panes(len(column_headers) + 1, len(row_headers))
        for row_index, (title, values) in enumerate(column_headers.items()):
            _write_row(sheet, row_index, len(row_headers) - 1, [title, *values], self._heading_format)
        _write_row(sheet, len(column_headers), 0, row_headers, self._heading_format)
        rows = zip(
            zip(*row_headers.values(), strict=True),
            scores.tolist(),
            edited.reshape(scores.shape),
            strict=True,
        )
        for row_index, (row_header, row_scores, is_edited) in enumerate(rows, len(column_headers) + 1):
            _write_row(sheet, row_index, 0, [*row_header, *row_scores])
            for column_index in np.flatnonzero(is_edited).tolist():
                _write_row(
                    sheet,
                    row_index,
                    len(row_header) + column_index,
                    [row_scores[column_index]],
                    self._edited_format,
                )


def _format_time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def encode_workbook(
    model: Model, entries: Sequence[Entry] = (), unapplied_notes: Sequence[LeftOut] = ()
) -> bytes:
    """Return an .xlsx file with a summary, the history and one sheet per term."""
    for term in model.terms:
        if term.scores.size > MAX_TERM_SCORES:
            raise InputError(f"The term '{term.name}' has too many scores for a sheet; export CSV instead.")
    file = io.BytesIO()
    sheet_names = [
        _build_sheet_name(term_number, model.format_term_title(term.features))
        for term_number, term in enumerate(model.terms, 1)
    ]
    # Without `in_memory`, XlsxWriter writes each sheet to the system's temporary directory, which may be full.
    with Workbook(file, {"in_memory": True}) as xlsx_workbook:
        writer = _WorkbookWriter(xlsx_workbook, model)
        writer.write_summary_sheet(sheet_names)
        if entries:
            rows = [
                [entry.id, _format_time(entry.time), entry.author, entry.summary, entry.reason]
                for entry in entries
            ]
            writer.write_table_sheet(
                "Edits", ["number", "time (UTC)", "author", "edit", "reason"], rows, width=45
            )
        if unapplied_notes:
            rows = [
                [
                    _format_time(note.time),
                    note.author,
                    note.summary,
                    note.reason,
                    note.status,
                    " ".join(note.remarks),
                ]
                for note in unapplied_notes
            ]
            header = ["first made (UTC)", "author", "edit", "reason", "status", "cause"]
            writer.write_table_sheet("Left out of a replay", header, rows, width=45)
        for name, term in zip(sheet_names, model.terms, strict=True):
            if len(term.axes) > 1 and term.shape[-1] <= _MAX_GRID_COLUMNS:
                writer.write_grid_sheet(name, term)
            else:
                table = build_lookup_table(model, term)
                writer.write_table_sheet(name, list(table), table.itertuples(index=False, name=None))
    return file.getvalue()
