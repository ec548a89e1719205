"""Migration and recovery of the evaluation and training tables of store versions 1 and 2."""

import json
import sqlite3
import zipfile
from contextlib import closing

import pytest

from app.review import ReviewService, recover_directory
from app.storage.database import DATABASE_NAME, CorruptDatabaseError, _migrate_schema
from tests.support.paths import STORE_VERSION_1


def create_old_store(directory, version):
    """Extract the version 1 fixture, set its threshold, and migrate it to `version`. Return its tables' digests."""
    with zipfile.ZipFile(STORE_VERSION_1) as archive:
        archive.extractall(directory)
    with closing(sqlite3.connect(directory / DATABASE_NAME)) as connection, connection:
        [(binding, *digests)] = connection.execute("SELECT binding, table_file, training_file FROM reviews")
        binding = json.dumps(json.loads(binding) | {"threshold": 0.125}).encode()
        connection.execute("UPDATE reviews SET binding = ?", (binding,))
        _migrate_schema(connection, version)
    return digests


@pytest.mark.parametrize("is_recovered", [False, True])
@pytest.mark.parametrize("version", [1, 2])
def test_old_tables_become_datasets(tmp_path, version, is_recovered):
    directory = tmp_path / "old"
    digests = create_old_store(directory, version)
    if is_recovered:
        assert not [
            line for line in recover_directory(directory, tmp_path / "new") if "Not recovered" in line
        ]
        directory = tmp_path / "new"
    ReviewService.open_directory(directory)
    # The second start verifies the schema and the checksums that the migration wrote.
    service = ReviewService.open_directory(directory)
    review = service.load_review(service.list_reviews()[0].id)
    assert [(item.role, item.binding.table_hash, item.binding.threshold) for item in review.datasets] == [
        ("validation", digests[0], 0.125),
        ("training", digests[1], 0.125),
    ]
    assert len(service.datasets.load_score_caches(review)) == 2
    service.delete_review(review.id)
    assert service.store.files.list_digests() == {draft.table_file for draft in service.list_drafts()}


def test_migration_rejects_row_with_wrong_checksum(tmp_path):
    create_old_store(tmp_path, 2)
    with closing(sqlite3.connect(tmp_path / DATABASE_NAME)) as connection, connection:
        connection.execute("UPDATE reviews SET training_file = table_file || 'x'")
    with pytest.raises(CorruptDatabaseError, match="checksum"):
        ReviewService.open_directory(tmp_path)
