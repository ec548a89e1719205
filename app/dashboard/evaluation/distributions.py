"""The datasets that drift is measured on, and their distributions for the Graphs tab."""

from app.dashboard.evaluation.active_subgroup import get_active_conditions, get_subgroup_rows
from app.dashboard.framework.context import RequestContext
from ebm_engine.evaluation.datasets.score_cache import ScoreCache
from ebm_engine.evaluation.findings.detectors.drift import DriftSources
from ebm_engine.figures import theme
from ebm_engine.figures.density import DatasetDistribution
from ebm_engine.model import Axis

_DISTRIBUTION_CACHE_SIZE = 4 * len(theme.DATASETS)


def load_drift_sources(context: RequestContext) -> DriftSources:
    """Return the review's readable datasets and its training dataset. This may parse tables."""
    datasets = {name: score_cache.table for name, score_cache in context.lookups.load_score_caches().items()}
    training = context.review.training_dataset
    return DriftSources(tuple(datasets.values()), datasets.get(training.name) if training else None)


def find_parsed_datasets(context: RequestContext) -> dict[str, ScoreCache]:
    """Return the `ScoreCache` of each dataset that is already parsed, by name. This never reads a file."""
    return {
        dataset.name: score_cache
        for dataset in context.review.datasets
        if (score_cache := context.service.datasets.find_score_cache(context.review, dataset.id))
    }


def _create_distribution_entry(*_key: object) -> dict[str, DatasetDistribution]:
    return {}


def list_distributions(context: RequestContext, axis: Axis) -> tuple[DatasetDistribution, ...]:
    """List the distributions on `axis` of the active subgroup in the parsed datasets.

    If there are more datasets than colours, the first ones and the displayed one are listed.
    """
    score_caches, displayed = find_parsed_datasets(context), context.lookups.dataset
    names = list(score_caches)[: len(theme.DATASETS)]
    if displayed and displayed.name in score_caches and displayed.name not in names:
        names[-1] = displayed.name
    distributions, conditions = [], get_active_conditions(context)
    for name in names:
        dataset = score_caches[name].table
        # The row indices are not hashable, so the conditions that select them are the key.
        entry = context.review.function_cache(
            _create_distribution_entry, dataset, axis, conditions, max_size=_DISTRIBUTION_CACHE_SIZE
        )
        if name not in entry:
            row_indices = get_subgroup_rows(context, score_caches[name])
            entry[name] = DatasetDistribution.from_dataset(name, dataset, axis, row_indices)
        distributions.append(entry[name])
    return tuple(distributions)
