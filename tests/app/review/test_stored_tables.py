"""Tables that version 1 accepted keep their rows, or else the review still opens and exports."""

import io

import msgspec
import numpy as np
import pytest
import xlsxwriter
from msgspec.structs import replace

from app.review import Actor, ReviewService
from ebm_engine.file_io import compute_digest
from tests.support.dashboard_client import DashboardClient
from tests.support.mortality_dataset import build_model, generate_samples, write_files

FRAME, DIED = generate_samples()
LABELLED_FRAME = FRAME[["age", "cancer", "asthma"]].assign(died=DIED, city="Köln")[:80]
COLUMN_NAMES, ACTOR = ["age", "cancer", "asthma", "died"], Actor("me")
CSV = LABELLED_FRAME.to_csv(index=False, lineterminator="\n")


def build_uncalculated_workbook():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, COLUMN_NAMES)
        for index, (age, *values) in enumerate(LABELLED_FRAME[COLUMN_NAMES].astype(str).to_numpy(), 1):
            sheet.write_row(index, 0, [f"={age}", *values])
    return file.getvalue()


def store_table(directory, content, names):
    """Store `content` unparsed, bound to the columns `names`. Return the review's id and the valid table's score
    cache.
    """
    model_path, path = write_files(directory, build_model(target_name="died"), LABELLED_FRAME)
    service = ReviewService.open_directory(directory / "home")
    review = service.load_review(service.create_review({"model.json": model_path, "cases.csv": path}, ACTOR))
    expected = service.datasets.load_score_cache(review)
    path.write_bytes(content)
    columns = dict(zip(COLUMN_NAMES[:3], names[:3], strict=True))
    binding = replace(review.binding, table_hash=compute_digest(path), columns=columns, target=names[3])
    records = review.row.replace_record(
        review.datasets[0].id, table_file=binding.table_hash, binding=msgspec.to_builtins(binding)
    )
    row = review.row._replace(datasets=msgspec.json.encode(records))
    service.store.record_event(row, "bind", ACTOR, tables=[path])
    return review.id, expected


@pytest.mark.parametrize(
    ("content", "names"),
    [
        pytest.param(CSV.encode("utf-16-le"), COLUMN_NAMES, id="utf-16-le"),
        pytest.param(CSV.encode("utf-16-be"), COLUMN_NAMES, id="utf-16-be"),
        pytest.param(CSV.encode("utf-32"), COLUMN_NAMES, id="utf-32"),
        pytest.param(CSV.encode().replace("ö".encode(), b"\xf6", 3), COLUMN_NAMES, id="mixed"),
        pytest.param(CSV.encode().replace("ö".encode(), b"\x81"), COLUMN_NAMES, id="undefined-byte"),
        pytest.param(CSV.replace("\n", "\nyears,,,,\n", 1).encode(), COLUMN_NAMES, id="units"),
        pytest.param(
            LABELLED_FRAME.to_csv(index=False, header=list("01234")).encode(), "0123", id="numeric-header"
        ),
        pytest.param(
            CSV.replace("cancer,asthma", "x,x").encode(),
            ["age", "x", "x (column 3)", "died"],
            id="duplicates",
        ),
    ],
)
def test_stored_binding_preserves_rows(tmp_path, content, names):
    review_id, expected = store_table(tmp_path, content, names)
    service = ReviewService.open_directory(tmp_path / "home")
    review = service.load_review(review_id)
    actual = service.datasets.load_score_cache(review)
    np.testing.assert_array_equal(actual.table.outcomes, expected.table.outcomes)
    np.testing.assert_array_equal(
        actual.scored(review.model).responses, expected.scored(review.model).responses
    )


@pytest.mark.parametrize(
    ("content", "names", "remedy"),
    [
        pytest.param(
            LABELLED_FRAME.to_csv(index=False, header=False).encode(),
            [None] * 4,
            "add a header",
            id="no-header",
        ),
        pytest.param(build_uncalculated_workbook(), COLUMN_NAMES, "recalculate it", id="formulas"),
    ],
)
def test_review_with_rejected_table_remains_usable(serve, tmp_path, content, names, remedy):
    review_id, _ = store_table(tmp_path, content, names)
    client = DashboardClient(serve().url).open_page(f"?review={review_id}").render_slow_panels()
    assert all(client.download_export(to=name).ok for name in ("json", "report", "sql", "xlsx", "csv"))
    text = client.send_command("open_dialog", name="table").read_text("dialog-body")
    assert remedy in text
    assert "Replace…" in text
