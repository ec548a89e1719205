"""The database schema, as one SQL script per store version."""

from typing import Any

import msgspec

# The schema version is the number of migrations applied. Never change a released migration.
MIGRATIONS = [
    """
    CREATE TABLE reviews (
        id TEXT PRIMARY KEY,
        name TEXT NOT NULL,
        description TEXT NOT NULL,
        updated TEXT NOT NULL,
        revision INTEGER NOT NULL,
        head INTEGER NOT NULL,
        tip INTEGER NOT NULL,
        model_file TEXT NOT NULL,
        table_file TEXT,
        binding BLOB,
        training_file TEXT,
        training_binding BLOB
    );
    CREATE TABLE entries (
        review TEXT NOT NULL REFERENCES reviews ON DELETE CASCADE,
        id INTEGER NOT NULL,
        data BLOB NOT NULL,
        PRIMARY KEY (review, id)
    );
    CREATE TABLE events (
        review TEXT NOT NULL REFERENCES reviews ON DELETE CASCADE,
        revision INTEGER NOT NULL,
        kind TEXT NOT NULL,
        author TEXT NOT NULL,
        time TEXT NOT NULL,
        request TEXT,
        data BLOB,
        PRIMARY KEY (review, revision),
        UNIQUE (review, request)
    );
    CREATE TABLE origins (digest TEXT PRIMARY KEY, review TEXT NOT NULL REFERENCES reviews ON DELETE CASCADE);
    CREATE TABLE drafts (id TEXT PRIMARY KEY, name TEXT NOT NULL, table_file TEXT NOT NULL, settings BLOB);
    CREATE TABLE jobs (owner TEXT NOT NULL, kind TEXT NOT NULL, PRIMARY KEY (owner, kind));
    """,
    """
    ALTER TABLE reviews ADD COLUMN checksum BLOB;
    UPDATE reviews SET checksum = compute_checksum(
        id, name, description, updated, revision, head, tip,
        model_file, table_file, binding, training_file, training_binding
    );
    ALTER TABLE entries ADD COLUMN checksum BLOB;
    UPDATE entries SET checksum = compute_checksum(review, id, data);
    ALTER TABLE events ADD COLUMN checksum BLOB;
    UPDATE events SET checksum = compute_checksum(review, revision, kind, author, time, request, data);
    ALTER TABLE origins ADD COLUMN checksum BLOB;
    UPDATE origins SET checksum = compute_checksum(digest, review);
    ALTER TABLE drafts ADD COLUMN checksum BLOB;
    UPDATE drafts SET checksum = compute_checksum(id, name, table_file, settings);
    CREATE TABLE pending_deletions (path TEXT PRIMARY KEY, due_time REAL NOT NULL);
    """,
    """
    ALTER TABLE reviews DROP COLUMN checksum;
    ALTER TABLE reviews ADD COLUMN datasets BLOB;
    ALTER TABLE reviews ADD COLUMN settings BLOB;
    ALTER TABLE reviews ADD COLUMN checksum BLOB;
    UPDATE reviews SET
        datasets = convert_datasets(table_file, binding, training_file, training_binding),
        settings = convert_settings(binding);
    ALTER TABLE reviews DROP COLUMN table_file;
    ALTER TABLE reviews DROP COLUMN binding;
    ALTER TABLE reviews DROP COLUMN training_file;
    ALTER TABLE reviews DROP COLUMN training_binding;
    UPDATE reviews SET checksum = compute_checksum(
        id, name, description, updated, revision, head, tip, model_file, datasets, settings
    );
    """,
]
#: From this version on, the last column of each of `_CHECKSUMMED_TABLES` is the checksum of the others.
CHECKSUM_VERSION = 2
#: Before this version, a review had four columns for one evaluation table and one training table.
DATASETS_VERSION = 3


def convert_datasets(
    table_file: str | None, binding: bytes | None, training_file: str | None, training_binding: bytes | None
) -> bytes:
    """Convert the evaluation table and the training table of store version 2 to the column `datasets`."""
    datasets: list[dict[str, Any]] = []
    for dataset_id, digest, encoded_binding in (
        ("cases", table_file, binding),
        ("training", training_file, training_binding),
    ):
        if encoded_binding is None:
            continue
        fields = msgspec.json.decode(encoded_binding)
        name = fields.get("table_name") or "Table"
        if datasets and datasets[0]["name"] == name:
            name += " (training)"
        is_training = dataset_id == "training" or (
            training_binding is None and fields.get("used_for_fitting")
        )
        role = "training" if is_training else "validation"
        datasets.append(
            {"id": dataset_id, "name": name, "role": role, "table_file": digest, "binding": fields}
        )
    return msgspec.json.encode(datasets)


def convert_settings(binding: bytes | None) -> bytes:
    """Convert the class settings in the evaluation `binding` of store version 2 to the column `settings`."""
    if binding is None:
        return b"{}"
    fields = msgspec.json.decode(binding)
    return msgspec.json.encode(
        {"classes": {name: fields.get(name) for name in ("positive_class", "threshold", "adverse_class")}}
    )
