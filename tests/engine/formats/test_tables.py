import gzip
import io

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from ebm_engine.errors import InputError
from ebm_engine.evaluation import bind, propose_binding
from ebm_engine.formats.tables import limits
from ebm_engine.formats.tables.reader import read_table, read_table_for
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, Term
from ebm_engine.parsing.target_encoding import parse_training_target
from ebm_engine.parsing.training_data import parse_training_table

CITIES = ["Köln, Süd", "None", "NA"]
AXES = (
    ContinuousAxis("Größe", np.array([2.0])),
    CategoricalAxis.from_labels("city", CITIES),
    CategoricalAxis.from_labels("code", ["001", "1"]),
)
MODEL = Model(
    (Feature("Größe", "continuous"), Feature("city", "nominal"), Feature("code", "nominal")),
    tuple(Term((axis,), np.ones((axis.size, 1))) for axis in AXES),
    np.zeros(1),
    "logit",
    (0, 1),
    target_name="died",
)
CLEAN_CSV = 'Größe,city,code,died\n1.5,"Köln, Süd",001,1\n,None,1,0\n1234.25,NA,001,0\n'
GERMAN_CSV = "Größe;city;code;died\n1,5;Köln, Süd;001;1\nNA;None;1;0\n1.234,25;NA;001;0\n"
FRAME = pd.DataFrame(
    {"Größe": [1.5, None, 1234.25], "city": CITIES, "code": ["001", "1", "001"], "died": [True, False, False]}
)


def build_workbook(frame=FRAME, **options):
    file = io.BytesIO()
    with pd.ExcelWriter(file, engine="xlsxwriter") as writer:
        pd.DataFrame({"Notes": ["read me"] * 30}).to_excel(writer, sheet_name="About", index=False)
        frame.to_excel(writer, sheet_name="Cases", index=False, **options)
    return file.getvalue()


FILE_VARIANTS = {
    "clean": CLEAN_CSV.encode(),
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    "byte order mark": CLEAN_CSV.encode("utf-8-sig"),
    "utf-16 tabs": GERMAN_CSV.replace(";", "\t").encode("utf-16"),
    "windows": GERMAN_CSV.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN_CSV.replace("\n", "\r").encode(),
    "separator line": f"sep=;\n{GERMAN_CSV}".encode(),
    "title": f"Ward 7, spring\nExported,2024-05-01\n\n{CLEAN_CSV}".encode(),
    "empty rows": CLEAN_CSV.replace(",1\n", ",1\n\n  \n,,,\n").encode() + b",,\n",
    "trailing separators": CLEAN_CSV.replace("\n", ",\n").encode(),
    "trailing separators under the header": CLEAN_CSV.replace("\n", ",\n").replace("died,", "died").encode(),
    "spaces and case": 'GRÖßE , City, code,died\n 1.5, "köln,  süd", 001, 1.0\n'.encode()
    + b"n/a, none , 1, FALSE\n1 234.25,NA ,001,0",
    "decomposed accents": CLEAN_CSV.replace("ö", "o\u0308").encode(),
    "unnamed index": FRAME.to_csv().encode(),
    "excel": build_workbook(startrow=3, startcol=1),
    "parquet": FRAME.astype({"city": "category"}).set_axis([7, 3, 5]).to_parquet(),
}


@pytest.fixture
def write_file(tmp_path):
    def write_content(content):
        path = tmp_path / "upload"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variants_parse_to_same_dataset(write_file, variant):
    frame = read_table_for(MODEL, write_file(FILE_VARIANTS[variant]))
    dataset = bind(MODEL, frame, propose_binding(MODEL, frame))
    np.testing.assert_array_equal(dataset.rows.columns["Größe"].values, [1.5, np.nan, 1234.25])
    assert dataset.rows.get_bins(AXES[1]).tolist() == [1, 2, 3]
    assert dataset.rows.get_bins(AXES[2]).tolist() == [1, 2, 1]
    assert dataset.outcomes.tolist() == [1, 0, 0]
    notices = {
        "empty rows": ["Rows with no value at all are skipped; the first is row 2."],
        "title": ["Rows above the header are skipped: 2, starting with 'Ward 7, spring'."],
    }
    assert [mismatch.sentence for mismatch in dataset.report] == notices.get(variant, [])


@pytest.mark.parametrize("variant", ["windows", "title", "separator line", "excel", "trailing separators"])
def test_read_table_detects_header_without_model(write_file, variant):
    content = (
        build_workbook(pd.concat([FRAME] * 5), startrow=2) if variant == "excel" else FILE_VARIANTS[variant]
    )
    assert read_table(write_file(content)).columns.tolist() == FRAME.columns.tolist()


def test_read_table_parses_single_column_with_decimal_commas(write_file):
    typed = parse_training_table(read_table(write_file("dose\n1,5\n2,25\n3\n")))
    assert typed.frame.to_dict("list") == {"dose": [1.5, 2.25, 3.0]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b\n,\n", "no rows"),
        ("title\n\na,b,c\n1,2,3\n4,5,6\n7,8\n", "Line 6 has 2"),
        ("a,b\n1,5,2\n3,5,4\n", "Line 2 has 3"),
        ('a,b\n1,"x\n2,y\n3,z\n', "never closed"),
        ("1.5,2.5\n3.5,4.5\n", "add a header row"),
        ("code,code,city\n1,2,3\n", "More than one column is named 'code'"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\x01\x02\x03", "not a table"),
        ('{"ebm": {}}', "holds no table"),
        ('{"samples": [[1, NaN]]}', "not valid JSON"),
        (FILE_VARIANTS["parquet"][:-20], "damaged"),
        (FILE_VARIANTS["excel"][:-200], "not a workbook"),
        (",".join(map("c{}".format, range(5001))) + "\n1", "limit of 5,000 columns"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "bytes",
)
def test_read_table_rejects_invalid_file_with_cause(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_table_for(MODEL, write_file(content))


@pytest.mark.parametrize("variant", ["clean", "excel", "parquet"])
def test_read_table_enforces_row_limit(write_file, monkeypatch, variant):
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="over the limit"):
        read_table(write_file(FILE_VARIANTS[variant]))


def test_workbook_decimal_point_is_not_thousands_separator(write_file):
    frame = read_table(
        write_file(build_workbook(pd.DataFrame({"a": [1.234, "5,5"], "b": [7.125, 1]}))), ["a", "b"]
    )
    assert parse_training_table(frame).frame.to_dict("list") == {"a": [1.234, 5.5], "b": [7.125, 1]}


@pytest.mark.parametrize(
    ("last_row", "n_rows"), [("Total,6.5", 3), ("SUM:,6.5", 3), ("Total,4", 4), ("d,6.5", 4)]
)
def test_read_table_skips_only_verified_totals_row(write_file, last_row, n_rows):
    frame = read_table(write_file(f"kind,dose\na,1\nb,2\nc,3.5\n,\n{last_row}\n"))
    assert len(frame) == n_rows
    assert ("The last row holds totals, and is skipped." in frame.attrs["notices"]) == (n_rows == 3)


def test_workbook_error_value_is_reported_as_unreadable(write_file):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["Größe", 1.5])
        sheet.write_column(0, 1, ["city", "NA", "NA", "NA"])
        sheet.write_formula(2, 0, "=1/0", value="#DIV/0!")
        sheet.write_formula(3, 0, "=NA()", value="#N/A")
    typed, unreadable = parse_training_table(read_table(write_file(file.getvalue())), continuous=["Größe"])
    np.testing.assert_array_equal(typed["Größe"], [1.5, np.nan, np.nan])
    assert [(mismatch.count, mismatch.examples) for mismatch in unreadable] == [(1, ("#DIV/0!",))]


def test_read_table_rejects_distant_value_only_if_nonempty(write_file):
    def write_workbook_with_distant_value(text):
        file = io.BytesIO()
        with xlsxwriter.Workbook(file) as workbook:
            sheet = workbook.add_worksheet()
            sheet.write_column(0, 0, ["dose", 1.5])
            sheet.write(1_000_000, 90, text, workbook.add_format({"bold": True}))
        return write_file(file.getvalue())

    assert read_table(write_workbook_with_distant_value("")).shape == (1, 1)
    with pytest.raises(InputError, match="stray cell"):
        read_table(write_workbook_with_distant_value("x"))


def test_training_table_infers_column_types(write_file):
    rows = [f"{n},5;{['Absent', 'Mild', ' mild', 'Mild', ''][n % 5]};{n % 3 * 5:03};TRUE" for n in range(20)]
    text = "\n".join(["lab;pain;unit;flag", *rows, "<0,1;Absent;010;FALSE", "NA;Absent;010;FALSE"])
    typed, unreadable = parse_training_table(read_table(write_file(text)), nominal=["unit"])
    assert typed.lab.tolist()[:2] == [0.5, 1.5]
    assert typed.lab.isna().sum() == 2
    assert [(mismatch.column, mismatch.count, mismatch.examples) for mismatch in unreadable] == [
        ("lab", 1, ("<0,1",))
    ]
    assert typed.pain.cat.categories.tolist() == ["Absent", "Mild"]
    assert typed.pain.isna().sum() == 4
    assert typed.unit.cat.categories.tolist() == ["000", "005", "010"]
    assert typed.flag.sum() == 20


@pytest.mark.parametrize(
    ("raw_values", "expected_values", "are_classes"),
    [
        (["1.0", "0", "NA"], [1, 0], True),
        (["Yes", "None", "NA"], ["Yes", "None"], True),
        (["0.5", "1.5", "2.5", None], [0.5, 1.5, 2.5], False),
    ],
)
def test_training_target_infers_target_type(raw_values, expected_values, are_classes):
    target = parse_training_target(pd.DataFrame({"y": raw_values}), "y")
    assert (target.values.tolist(), target.are_classes, target.unlabelled.count) == (
        expected_values,
        are_classes,
        1,
    )
