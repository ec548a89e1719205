"""The transactions of Apply and Undo are durable, and leave no deleted data in the journal."""

import io
import sqlite3

import pytest

from app.storage.records import Actor
from app.storage.store import Store


def test_connection_is_reused_with_full_synchronization(tmp_path):
    database = Store(tmp_path).database
    with database.begin_append_transaction() as first:
        assert first.execute("PRAGMA synchronous").fetchone() == (2,)
    with database.begin_append_transaction() as second:
        assert second is first


def test_failed_transaction_is_rolled_back(tmp_path):
    database = Store(tmp_path).database
    with pytest.raises(sqlite3.IntegrityError), database.begin_append_transaction() as connection:
        connection.executemany("INSERT INTO jobs VALUES (?, 'refit')", [("a",), ("a",)])
    with database.begin_append_transaction() as connection:
        connection.execute("INSERT INTO jobs VALUES ('b', 'refit')")
    assert database.fetch_rows("SELECT owner FROM jobs") == [("b",)]


def test_deletion_clears_journal(tmp_path):
    store, actor = Store(tmp_path), Actor("me")
    review_id = store.create_review("Confidential", "", io.BytesIO(b"{}"), {}, [], actor, [], b"[]", b"{}")
    store.record_event(store.get_review_row(review_id), "rename", actor)
    assert b"Confidential" in (tmp_path / "reviews.sqlite-journal").read_bytes()
    store.delete_review(review_id)
    assert not any(b"Confidential" in path.read_bytes() for path in tmp_path.glob("reviews.*"))
