"""Size limits of a table that is held in memory."""

from ebm_engine.errors import InputError

MAX_ROWS = 10_000_000
MAX_COLUMNS = 5_000
MAX_VALUES = 250_000_000
SIZE_LIMIT_HINT = "use a sample of its rows"


def check_table_size(n_rows: int, n_columns: int) -> None:
    """Raise `InputError` if a table of this shape exceeds `MAX_ROWS`, `MAX_COLUMNS` or `MAX_VALUES`."""
    if n_columns > MAX_COLUMNS:
        raise InputError(f"This table is over the limit of {MAX_COLUMNS:,} columns; remove the unused ones.")
    if n_rows > MAX_ROWS or n_rows * n_columns > MAX_VALUES:
        raise InputError(
            f"This table is over the limit of {MAX_ROWS:,} rows or {MAX_VALUES:,} cells; use a sample of it."
        )
