"""Review use cases: open, preview, apply, undo, attach and export. This package is independent of the dashboard.

Callers use the store only through this package, so it re-exports the storage types that they need.
"""

lazy from app.review.dataset_records import ReviewDataset
lazy from app.review.service import ReviewService
lazy from app.review.snapshot import Review
lazy from app.storage.files import CorruptFileError
lazy from app.storage.records import Actor, DatasetRole, Draft, StaleRevisionError
lazy from app.storage.recovery import recover_directory

__all__ = [
    "Actor",
    "CorruptFileError",
    "DatasetRole",
    "Draft",
    "Review",
    "ReviewDataset",
    "ReviewService",
    "StaleRevisionError",
    "recover_directory",
]
