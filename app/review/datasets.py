"""The cache of the parsed datasets of reviews. A stored table is parsed on first use."""

from contextlib import suppress
from threading import Lock

import msgspec
from cachetools import LRUCache

from app.review.dataset_files import DatasetFile, require_all_features
from app.review.dataset_records import ReviewDataset
from app.review.snapshot import Review
from app.review.stored_tables import UnreadableTableError, read_stored_dataset
from app.storage.files import CorruptFileError
from app.storage.store import Store
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.binding import Binding
from ebm_engine.evaluation.datasets.dataset import Dataset, bind
from ebm_engine.evaluation.datasets.outcome_choice import require_outcomes
from ebm_engine.evaluation.datasets.sampling_question import require_answer
from ebm_engine.evaluation.datasets.score_cache import ScoreCache

_MAX_CACHED_BYTES = 1_500_000_000
# A dataset references its model, so the number of reviews is bounded too.
_MAX_CACHED_REVIEWS = 5
_ERROR_CACHE_SIZE = 64
# The bytes per cell for the table, its parsed values and its bin indices.
_BYTES_PER_CELL = 24
# The bytes per row and output for the cached sums and predictions.
_BYTES_PER_SCORE = 200


def get_refit_disabled_reason(review: Review) -> str | None:
    """Return the message that explains why `review` cannot be refitted, or None if a refit is not disabled.

    Without a training dataset, a refit learns from the only dataset, unless that is marked as held out.
    """
    if review.training_dataset is not None:
        return None
    if len(review.datasets) > 1:
        return "No dataset has the role Training; give it to one under Datasets, or attach a training table."
    if review.binding and review.binding.used_for_fitting is False:
        return f"{review.binding.table_name} was held out to test the model; attach a training table to refit on."
    return None


def _estimate_bytes(dataset: Dataset) -> int:
    return dataset.frame.size * _BYTES_PER_CELL + len(dataset) * dataset.model.n_outputs * _BYTES_PER_SCORE


class DatasetCache:
    """The parsed datasets of recently used reviews.

    Eviction removes whole reviews and spares the most recent one, so the datasets of a review never evict each other.
    Where a method takes `dataset_id`, None selects the review's default dataset.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = Lock()
        # Tables are parsed one at a time, which bounds memory and keeps concurrent requests from parsing one twice.
        self._parse_lock = Lock()
        #: By review id, then by dataset id. The size of a review is its estimated bytes, clamped to the cache's limits.
        self._score_caches: LRUCache[str, dict[str, ScoreCache]] = LRUCache(
            _MAX_CACHED_BYTES,
            lambda score_caches: min(
                max(
                    sum(_estimate_bytes(score_cache.table) for score_cache in score_caches.values()),
                    _MAX_CACHED_BYTES // _MAX_CACHED_REVIEWS,
                ),
                _MAX_CACHED_BYTES,
            ),
        )
        # Failures are cached too; otherwise every panel would parse an unreadable table again.
        self._error_messages: LRUCache[tuple[str, bytes], str] = LRUCache(_ERROR_CACHE_SIZE)

    def load_score_cache(self, review: Review, dataset_id: str | None = None) -> ScoreCache | None:
        """Return the dataset `dataset_id` and its cached predictions, or None if the review has no such dataset."""
        dataset = review.find_dataset(dataset_id)
        return self._load_score_cache(review, dataset) if dataset else None

    def _load_score_cache(self, review: Review, dataset: ReviewDataset) -> ScoreCache:
        if cached := self.find_score_cache(review, dataset.id):
            return cached
        with self._parse_lock:
            return self.find_score_cache(review, dataset.id) or self.cache_dataset(
                review.id, dataset.id, self.bind_dataset(review, dataset.id, dataset.binding)
            )

    def load_score_caches(self, review: Review) -> dict[str, ScoreCache]:
        """Return the `ScoreCache` of each dataset of `review` by name, omitting unreadable and corrupt tables."""
        score_caches = {}
        for dataset in review.datasets:
            with suppress(UnreadableTableError, CorruptFileError):
                score_caches[dataset.name] = self._load_score_cache(review, dataset)
        return score_caches

    def load_dataset(self, review: Review, dataset_id: str | None = None) -> Dataset:
        """Return the parsed dataset `dataset_id`. Raise InputError if `review` has no such dataset."""
        return self._load_score_cache(review, review.get_dataset(dataset_id)).table

    def load_readable_dataset(self, review: Review, dataset_id: str | None = None) -> Dataset | None:
        """Return the dataset `dataset_id`, or None if `review` lacks it or its stored table cannot be parsed."""
        try:
            score_cache = self.load_score_cache(review, dataset_id)
        except UnreadableTableError:
            return None
        return score_cache.table if score_cache else None

    def load_training_dataset(self, review: Review) -> Dataset:
        """Return the review's training dataset or, if it has none, its default dataset."""
        if (source := review.training_dataset or review.default_dataset) is None:
            raise InputError("Attach a training table first.")
        dataset = self.load_dataset(review, source.id)
        if source.role == "training":
            require_all_features(dataset)
        require_outcomes(review.original, dataset.binding)
        require_answer(dataset.sampling_question)
        return dataset

    def load_dataset_files(self, review: Review) -> list[DatasetFile]:
        """Return the datasets of `review` with the paths of their stored files, to add them to another review."""
        return [
            DatasetFile(
                self._store.get_verified_path(dataset.binding.table_hash, dataset.name),
                self.load_dataset(review, dataset.id),
                dataset.role,
                dataset.name,
            ).apply_binding(dataset.convert_to_stored_binding(dataset.binding))
            for dataset in review.datasets
        ]

    def find_score_cache(self, review: Review, dataset_id: str | None = None) -> ScoreCache | None:
        """Return the cached `ScoreCache` of the dataset `dataset_id`, or None if it is absent or stale.

        Unlike `load_score_cache`, this method never reads a file or waits for a table to be parsed.
        """
        if (dataset := review.find_dataset(dataset_id)) is None:
            return None
        cached = self._find_cached(review.id, dataset.id)
        return cached if cached and cached.table.binding == dataset.binding else None

    def _find_cached(self, review_id: str, dataset_id: str) -> ScoreCache | None:
        with self._lock:
            return self._score_caches.get(review_id, {}).get(dataset_id)

    def evict_review(self, review_id: str) -> None:
        with self._lock:
            self._score_caches.pop(review_id, None)

    def synchronize_review(self, review: Review, parsed_datasets: dict[str, Dataset]) -> None:
        """Evict the datasets that `review` no longer has, and cache the others with their current bindings.

        `parsed_datasets` maps dataset ids to newly parsed tables. No file is read.
        """
        with self._lock:
            cached = self._score_caches.get(review.id, {})
        score_caches = {}
        for dataset in review.datasets:
            previous = cached.get(dataset.id)
            parsed = parsed_datasets.get(dataset.id, previous.table if previous else None)
            if parsed is None or parsed.binding.table_hash != dataset.binding.table_hash:
                continue
            if parsed.binding != dataset.binding:
                parsed = bind(parsed.model, parsed.frame, dataset.binding, previous=parsed)
            is_current = previous is not None and previous.table is parsed
            score_caches[dataset.id] = cached[dataset.id] if is_current else ScoreCache(parsed, previous)
        with self._lock:
            self._score_caches[review.id] = score_caches

    def bind_dataset(self, review: Review, dataset_id: str, binding: Binding) -> Dataset:
        """Bind the stored table of the dataset `dataset_id` with `binding`, reusing its cached frame if possible."""
        cached = self._find_cached(review.id, dataset_id)
        if cached and cached.table.binding.table_hash == binding.table_hash:
            return bind(review.original, cached.table.frame, binding, previous=cached.table)
        key = review.id, msgspec.json.encode(binding)
        with self._lock:
            message = self._error_messages.get(key)
        if message is not None:
            raise UnreadableTableError(message)
        try:
            return read_stored_dataset(self._store, review.original, binding)
        except UnreadableTableError as error:
            with self._lock:
                self._error_messages[key] = str(error)
            raise

    def cache_dataset(self, review_id: str, dataset_id: str, dataset: Dataset) -> ScoreCache:
        with self._lock:
            score_caches = self._score_caches.get(review_id, {})
            score_cache = ScoreCache(dataset, score_caches.get(dataset_id))
            self._score_caches[review_id] = score_caches | {dataset_id: score_cache}
        return score_cache
