"""Empty rows in a table with one column."""

import pandas as pd
import pytest

from ebm_engine.formats.tables import delimited, read_table


def read_values(directory, text):
    (path := directory / "table.csv").write_bytes(text.encode())
    return read_table(path)["age"].fillna("").tolist()


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("50\n\n70\n", ["50", "", "70"]),
        ("\n50\n\n\n70", ["", "50", "", "", "70"]),
        ("50\n70\n\n\n", ["50", "70"]),
        ('50\n""\n70\n\n""\n\n', ["50", "", "70", "", ""]),
        ("50\n\n60\n70\n\nSource: registry\n", ["50", "", "60", "70"]),
    ],
)
def test_blank_line_among_data_rows_is_missing_value(tmp_path, body, expected, line_ending):
    assert read_values(tmp_path, f"age\n{body}".replace("\n", line_ending)) == expected


def test_empty_cell_of_workbook_is_missing_value(tmp_path):
    pd.DataFrame({"age": [50, None, 60, 70, None, "Source: registry"]}).to_excel(
        tmp_path / "table.xlsx", index=False
    )
    assert read_table(tmp_path / "table.xlsx")["age"].isna().tolist() == [False, True, False, False]


def test_doubled_carriage_return_adds_no_rows(tmp_path):
    assert read_values(tmp_path, 'age\r\r\n50\r\r\n""\r\r\n70\r\r\n') == ["50", "", "70"]


@pytest.mark.parametrize("batch_characters", [7, 64])
def test_rows_are_independent_of_batch_size(tmp_path, monkeypatch, batch_characters):
    monkeypatch.setattr(delimited, "_BATCH_CHARACTERS", batch_characters)
    expected = [str(index) if index % 7 > 1 else "" for index in range(300)]
    assert read_values(tmp_path, "\r\n".join(["age", *expected])) == expected
