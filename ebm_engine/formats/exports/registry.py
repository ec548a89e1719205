"""The registry of export formats. To add one, define an `ExportFormat` in a module and list it here."""

from collections.abc import Iterable, Sequence
from typing import Any

from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.datasets.mapping_file import MappingFile
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.interpretml.writer import Detail
from ebm_engine.formats.exports.csv_format import CSV_FORMAT
from ebm_engine.formats.exports.export_format import ExportFormat
from ebm_engine.formats.exports.json_format import JSON_FORMAT
from ebm_engine.formats.exports.sql_format import SQL_FORMAT
from ebm_engine.formats.exports.threshold_flag import ThresholdFlag
from ebm_engine.formats.exports.xlsx_format import XLSX_FORMAT

#: In the order of the Export dialog.
_REGISTERED_FORMATS: list[ExportFormat[Any]] = [JSON_FORMAT, XLSX_FORMAT, CSV_FORMAT, SQL_FORMAT]
EXPORT_FORMATS = {export_format.name: export_format for export_format in _REGISTERED_FORMATS}


def get_export_format(name: str) -> ExportFormat[Any]:
    if name not in EXPORT_FORMATS:
        raise InputError(f"There is no export format '{name}'; choose from {', '.join(EXPORT_FORMATS)}.")
    return EXPORT_FORMATS[name]


def export(
    document: Document,
    to: str,
    *,
    detail: Detail = "all",
    history: bool = True,
    table: str = "cases",
    keep: Sequence[str] = (),
    data: Dataset | None = None,
    flag: ThresholdFlag | None = None,
    exposure: str | None = None,
    offset: str | None = None,
    per_unit: bool = False,
    mapping_file: MappingFile | None = None,
) -> Iterable[bytes]:
    """Encode a document in an export format.

    Parameters
    ----------
    document : Document
        The model and its history.
    to : {"json", "xlsx", "csv", "sql"}
        The export format. Options of other formats are ignored.
    detail : {"minimal", "interpretable", "mergeable", "all"}, default="all"
        JSON: the level of detail, as in InterpretML.
    history : bool, default=True
        JSON and Excel: whether to include the history.
    table : str, default="cases"
        SQL: the table that the query reads.
    keep : sequence of str, default=()
        SQL: columns of `table` to pass through, such as an id.
    data : Dataset, optional
        SQL: a dataset whose column map, mappings and number formats the query follows.
    flag : ThresholdFlag, optional
        SQL: adds a column that is 1 where the prediction is at or above a threshold.
    exposure, offset : str, optional
        SQL: the column that multiplies each predicted rate, or that is added to each score. The default is the column
        of `data`, or else the exposure column that the model records.
    per_unit : bool, default=False
        SQL: whether to use no exposure or offset, which gives the rate per unit of exposure.
    mapping_file : MappingFile, optional
        SQL: the column names and mappings to follow if there is no `data`.

    Returns
    -------
    iterable of bytes
        The file, in chunks.

    Raises
    ------
    InputError
        If the model cannot be exported with these options. This call raises it, never the iteration of the chunks.
    """
    export_format = get_export_format(to)
    values: dict[str, object] = {
        "detail": detail,
        "history": history,
        "table": table,
        "keep": keep,
        "data": data,
        "flag": flag,
    }
    values |= {"exposure": exposure, "offset": offset, "per_unit": per_unit, "mapping_file": mapping_file}
    options = export_format.options_type(**{name: values[name] for name in export_format.option_names})
    return export_format.write(document, options)
