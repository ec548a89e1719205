"""Headers, units rows, footers, formulas, encodings, and the text formats of R and Weka."""

import csv
import gzip
import io
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from ebm_engine.errors import InputError
from ebm_engine.evaluation import bind, propose_binding
from ebm_engine.formats.batch_scoring import score_table
from ebm_engine.formats.tables import delimited
from ebm_engine.formats.tables.reader import read_table, read_table_for
from ebm_engine.model import CategoricalAxis, ContinuousAxis, Feature, Model, Term
from ebm_engine.parsing.training_data import parse_training_table

HEADER = ["id", "age", "sex", "weight"]
DATA_ROWS = [[f"P{index}", 40 + 3 * index, ["male", "female"][index % 2], 60.5 + index] for index in range(8)]
MANY_DATA_ROWS = [[f"P{index}", 40 + index % 7, "male", 60.5] for index in range(400)]


def build_model(*continuous_names, categories=None):
    axes = [ContinuousAxis(name, np.array([45.0])) for name in continuous_names]
    axes += [CategoricalAxis.from_labels(name, labels) for name, labels in (categories or {}).items()]
    features = tuple(
        Feature(a.feature, "continuous" if a.feature in continuous_names else "nominal") for a in axes
    )
    terms = tuple(Term((axis,), np.arange(axis.size, dtype=float)[:, None]) for axis in axes)
    return Model(features, terms, np.zeros(1), "logit", (0, 1))


MODEL = build_model("age", "weight", categories={"sex": ["male", "female"]})


def encode_rows(rows, file_format):
    if file_format == "xlsx":
        file = io.BytesIO()
        with xlsxwriter.Workbook(file) as workbook:
            sheet = workbook.add_worksheet()
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
        return file.getvalue()
    text = io.StringIO()
    width = max(map(len, rows)) if file_format == "padded csv" else 0
    csv.writer(text).writerows([*row, *[""] * (width - len(row))] for row in rows)
    return text.getvalue().encode()


@pytest.fixture
def write_file(tmp_path):
    def write_content(content):
        path = tmp_path / "upload"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


def score_file(path, model=MODEL):
    output = io.BytesIO()
    report = score_table(model, path, output)
    return output.getvalue(), [mismatch.sentence for mismatch in report]


@pytest.mark.parametrize(
    "content",
    [
        "1,2,3\n4,5,6\n7,8,9\n",
        "0,1,0\n1,0,1\n0,0,1\n",
        "63\t1\t145\n67\t1\t160\n",
        "63 1 145\n67 1 160\n",
        "39,State-gov,77516\n50,Private,83311\n38,Private,215646\n",
        "39,?,,0\n50,3,7,1\n38,4,8,0\n",
        "39,unknown,7,0\n50,3,7,1\n38,4,8,0\n",
        "red,small,yes\nblue,large,no\nred,large,yes\nblue,small,no\n",
        "5\n7\n9\n",
        encode_rows([[63, 1, 145], [67, 1, 160]], "xlsx"),
    ],
    ids=lambda content: content[:12] if isinstance(content, str) else "xlsx",
)
def test_read_table_rejects_missing_header(write_file, content):
    path = write_file(content)
    for read in (read_table, score_file, lambda path: read_table(path, ["1"])):
        with pytest.raises(InputError, match=r"Row 1 holds values.*add a header row"):
            read(path)


@pytest.mark.parametrize(
    "content",
    [
        "0,1,2\n0.5,1.5,1\n0.7,2.5,0\n",
        "ward,2019,2020\nA,5,7\nB,6,8\n",
        "id,1,2,3,4\n1,2,2,3,4\n2,1,3,4,1\n",
        "year,count\n2019,5\n2020,6\n",
        "x1,x2\nx3,5\nx4,6\n",
        "city,country\nOslo,Norway\nBergen,Norway\n",
    ],
)
def test_read_table_accepts_unusual_header(write_file, content):
    frame = read_table(write_file(content))
    assert (frame.columns.tolist(), len(frame), frame.attrs.get("notices")) == (
        content.split("\n")[0].split(","),
        2,
        None,
    )


@pytest.mark.parametrize("file_format", ["csv", "padded csv", "xlsx"])
@pytest.mark.parametrize(
    ("units_rows", "footer_rows", "notice"),
    [
        ([["", "years", "", "kg"]], [], "holds units or labels, and is skipped: 'years, kg'"),
        ([["", "[a]", "m/f"]], [], "holds units"),
        ([["Patient", "Age in years", "Sex", "(kg)"], ["--", "---", "--", "--"]], [], "holds units"),
        ([], [["Source: ward registry"]], "last row is a footer, and is skipped: 'Source: ward registry'"),
        ([], [[], ["Exported", "2024-05-01"], ["Dr Jones"], ["Records:", 8]], "last 3 rows are a footer"),
        ([], [["(8 rows affected)"]], "footer"),
        ([], [["* measured on admission"], ["Values were rounded by hand"]], "last 2 rows"),
        ([], [["Note: a", "b", "c", "d", "e", "f"]], "footer"),
        ([], [["Mean", 50.5, "", 64], ["SD", 7.35, "", 2.4], ["Max", 61, "", 67.5]], "last 3 rows"),
        ([], [["Total", 404, "", 512], [], ["Confidential"]], "last 2 rows"),
        ([], [HEADER], "repeat the header"),
    ],
)
def test_non_data_rows_are_skipped_with_notice(write_file, file_format, units_rows, footer_rows, notice):
    expected, _ = score_file(write_file(encode_rows([HEADER, *DATA_ROWS], "csv")))
    path = write_file(encode_rows([HEADER, *units_rows, *DATA_ROWS, *footer_rows], file_format))
    actual, report = score_file(path)
    assert actual == expected
    assert any(notice in message for message in report)
    frame = read_table(path)
    assert frame.columns.tolist() == HEADER
    assert frame.id.tolist() == [row[0] for row in DATA_ROWS]
    assert any(notice in message for message in frame.attrs["notices"])


@pytest.mark.parametrize("file_format", ["padded csv", "xlsx"])
@pytest.mark.parametrize(
    "row",
    [
        ["P99"],
        ["", "", "male"],
        ["", 50],
        ["P99", "unknown", "", "pending"],
        ["", "(unknown)", "", ""],
        ["Q", "years", "male", "kg"],
        ["P99", "50 years", "", "70 kg"],
        ["Max", 61, "", 67.5],
        ["Mean", 70, "", 90],
        ["Page", 54],
        ["*P99", 54],
        ["Note: moved", 54, "male", 70],
        ["NA", "NA", "NA", "NA"],
    ],
    ids=str,
)
def test_incomplete_row_is_never_skipped(write_file, file_format, row):
    for rows in ([row, *DATA_ROWS], [*DATA_ROWS, row]):
        assert len(read_table(write_file(encode_rows([HEADER, *rows], file_format)))) == len(DATA_ROWS) + 1


@pytest.mark.parametrize(
    "ending", ["P8,6", "P8", "P8,64\nSource: registry", "Source: registry\nP8,64,male,70"]
)
def test_short_non_footer_line_is_rejected(write_file, ending):
    with pytest.raises(InputError, match="Line 10 has"):
        read_table(write_file(encode_rows([HEADER, *DATA_ROWS], "csv") + ending.encode()))


@pytest.mark.parametrize("batch_characters", [150, 2**20])
def test_footer_detection_is_independent_of_batch_size(write_file, monkeypatch, batch_characters):
    expected, _ = score_file(write_file(encode_rows([HEADER, *MANY_DATA_ROWS], "csv")))
    total = ["Total", sum(row[1] for row in MANY_DATA_ROWS), "", ""]
    monkeypatch.setattr(delimited, "_BATCH_CHARACTERS", batch_characters)
    actual, report = score_file(
        write_file(encode_rows([HEADER, *MANY_DATA_ROWS, total, ["Source: x"], ["Page 1"]], "csv"))
    )
    assert actual == expected
    assert report == [f"The last 3 rows are a footer, and are skipped; the first is 'Total, {total[1]}'."]


@pytest.mark.parametrize("last_row", ["Acute renal failure,", "Total,7", "Average,5", "N,4", ",\nSepsis,"])
def test_footer_detection_keeps_last_row_with_category_value(write_file, last_row):
    frame = read_table(write_file(f"kind,dose\nTotal,4\nAverage,5\nTotal,6\nAverage,5\n{last_row}\n"))
    assert len(frame) == 5


R_TABLES = {
    "default": '"age" "sex" "note"\n"1" 50 "male" "a, b"\n"2" NA "female" "5\\" c"\n"7" 61.5 "male" "d;  e"\n',
    "tabs": '"age"\t"sex"\t"note"\n"1"\t50\t"male"\t"a, b"\n"2"\tNA\t"female"\t"5\\" c"\n"7"\t61.5\t"male"\t"d;  e"\n',
    "no row names": '"age" "sex" "note"\n50 "male" "a, b"\nNA "female" "5\\" c"\n61.5 "male" "d;  e"\n',
    "named rows": '"age";"sex"\n"Ann Lee";50;"male"\n"Bo";NA;"female"\n"Cy";61,5;"male"\n',
    "unquoted": "age sex\n1 50 male\n2 NA female\n7 61.5 male\n",
    "unquoted tabs": "age\tsex\r\n1\t50\tmale\r\n2\tNA\tfemale\r\n7\t61.5\tmale\r\n",
    "unquoted commas": "age,sex\n1,50,male\n2,NA,female\n3,61.5,male\n",
    "decimal commas": "age sex\n50,0 male\nNA female\n61,5 male\n",
    "aligned": "   age    sex \n1 50.0   male \n2   NA female \n3 61.5   male \n",
}
ARFF_HEADER = "% Ward 7\n@RELATION 'a ward'\n\n@attribute age REAL\n@attribute 'sex' {male, 'female'}\n"
ARFF_TABLES = {
    "dense": ARFF_HEADER
    + "@attribute note string\n@data\n50,male,'a, b'\n% x\n?, female, '5\" c' % y\n61.5,\"male\",'d;  e'",
    "sparse": ARFF_HEADER + "@DATA\n{0 50}\n{0 ?, 1 female}\n{0 61.5}\n",
}


@pytest.mark.parametrize("name", R_TABLES | ARFF_TABLES)
def test_read_table_parses_r_or_arff_text(write_file, name):
    model = build_model("age", categories={"sex": ["male", "female"]})
    expected, _ = score_file(write_file("age,sex\n50,male\n,female\n61.5,male\n"), model)
    path = write_file((R_TABLES | ARFF_TABLES)[name])
    assert score_file(path, model)[0] == expected
    frame = read_table(path)
    typed = parse_training_table(frame[["age", "sex"]]).frame
    np.testing.assert_array_equal(typed.age, [50, np.nan, 61.5])
    assert typed.sex.tolist() == ["male", "female", "male"]
    if "note" in frame:
        assert frame.note.tolist() == ["a, b", '5" c', "d;  e"]


@pytest.mark.parametrize(
    "content",
    ["city\nNew York\nLos Angeles\n", "home town\nNew York\nLos Angeles\n", '"a b"\n"c d"\n"e f"\n'],
)
def test_read_table_does_not_split_single_column_on_spaces(write_file, content):
    assert read_table(write_file(content)).shape == (2, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id\tage\n1\t50\t0\n2\t60\t1\n3\t70\t1\n", "row name or an unnamed column"),
        ("age\tbmi\n50\t22\t0\n40\t23\t1\n70\t25\t1\n", "row name or an unnamed column"),
        (ARFF_HEADER + "@data\n50,male\n60\n", "Line 8 has 1 value"),
        (ARFF_HEADER + "@data\n50,male,{3}\n", "instance weight"),
        (ARFF_HEADER + "@data\nold,male\n", "'age' has a value that is not a number"),
        (ARFF_HEADER + "@data\n{5 1}\n", "attribute index"),
        (ARFF_HEADER + "@attribute bag relational\n@data\n", "Line 6 of this ARFF file"),
        (ARFF_HEADER + "@data\n", "no rows"),
        (gzip.compress(b"X\n\0\0\0\3\0\4"), "an R data file"),
        ("<html><table><tr><td>age</td></tr>\n</table>", "HTML or XML"),
        ("age,sex\n50,male\n".encode("utf-16-le"), "byte order mark"),
        ("age,sex\n50,　男\n".encode("shift_jis"), "save it as CSV in UTF-8"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "bytes",
)
def test_read_table_error_names_cause(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_table(write_file(content))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("text", ["é", "µg/m² €5 ±½", "‘x’…"])
@pytest.mark.parametrize("row_count", [1, 16_382, 100_000])
def test_read_table_detects_encoding_from_last_row(write_file, encoding, text, row_count):
    path = write_file(("n,unit\n" + "1,a\n" * row_count + f"2,{text}").encode(encoding))
    frame = read_table(path)
    assert (frame.columns.tolist(), len(frame), frame.unit.iloc[-1]) == (["n", "unit"], row_count + 1, text)


def build_formula_workbook(results, transform=lambda xml: xml):
    source, output = io.BytesIO(), io.BytesIO()
    with xlsxwriter.Workbook(source) as workbook:
        workbook.add_worksheet("Empty")
        sheet = workbook.add_worksheet("Cases")
        sheet.write_row(1, 1, ["age", "dose"])
        for row, result in enumerate(results, 2):
            sheet.write(row, 1, 50 + row)
            sheet.write_formula(row, 2, f"=B{row + 1}-52", value=result)
    with zipfile.ZipFile(source) as archive, zipfile.ZipFile(output, "w") as copy:
        for name in archive.namelist():
            copy.writestr(name, transform(archive.read(name)))
    return output.getvalue()


@pytest.mark.parametrize("stored", [b"<v>0</v>", b"<v></v>", b"<v />", b""])
def test_formula_without_cached_result_is_never_zero(write_file, stored):
    path = write_file(
        build_formula_workbook([0, 0], lambda xml: xml.replace(b"</f><v>0</v>", b"</f>" + stored))
    )
    for read in (read_table, lambda path: score_file(path, build_model("age", "dose"))):
        with pytest.raises(InputError, match="'dose' has formulas without a saved result, first in cell C3"):
            read(path)
    frame = read_table_for(build_model("age"), path)
    assert frame.dose.isna().all()
    assert "read as missing" in frame.attrs["notices"][0]


def test_read_table_accepts_cached_zero_formula_result(write_file):
    assert read_table(write_file(build_formula_workbook([0, 1]))).dose.tolist() == [0, 1]
    saved_by_excel = build_formula_workbook([0, 0], lambda xml: re.sub(rb' fullCalcOnLoad="1"', b"", xml))
    assert read_table(write_file(saved_by_excel)).dose.tolist() == [0, 0]


def test_uncalculated_totals_row_is_skipped_as_footer(write_file):
    path = write_file(encode_rows([HEADER, *DATA_ROWS, ["Total", "=SUM(B2:B9)"]], "xlsx"))
    assert len(read_table(path)) == len(DATA_ROWS)


@pytest.mark.parametrize("used_indices", [[0], [2], [0, 2]])
def test_duplicate_columns_bind_to_training_names(write_file, used_indices):
    path = write_file("dose,age,dose\n1,50,70\n2,60,80\n")
    frame = read_table(path)
    assert frame.columns.tolist() == ["dose (column 1)", "age", "dose (column 3)"]
    assert "share a name" in frame.attrs["notices"][0]
    model = build_model(*frame.columns[used_indices])
    actual = read_table_for(model, path)
    dataset = bind(model, actual, propose_binding(model, actual))
    for name, column in dataset.rows.columns.items():
        assert column.values.tolist() == pd.to_numeric(frame[name]).tolist()
    assert score_file(path, model)[0].count(b"\n") == 3
