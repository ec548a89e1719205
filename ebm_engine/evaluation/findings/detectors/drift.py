"""Features whose distribution in a dataset differs seriously from the training data."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.evaluation.drift.descriptions import describe_feature_drift
from ebm_engine.evaluation.drift.feature_drift import MIN_RELATIVE_SHIFT, FeatureDrift, measure_drift
from ebm_engine.evaluation.findings.finding import Finding, build_finding_id
from ebm_engine.model import Model
from ebm_engine.model.descriptions import format_effect
from ebm_engine.model.inputs import find_primary_terms

#: The lowest priority of a drift finding. It exceeds that of a suspicious shape, because drift may mean that the
#: table was misread.
_MIN_PRIORITY = 2.8


class DriftSources(NamedTuple):
    """The datasets to check for drift, and the training dataset. Without one, the model's bin weights are used."""

    datasets: tuple[Dataset, ...]
    reference: Dataset | None = None

    def get_reference(self, dataset: Dataset) -> Dataset | None:
        """Return the reference of `dataset`. The training dataset itself is compared with the bin weights."""
        return None if dataset is self.reference else self.reference


def _build_finding(
    model: Model, dataset: Dataset, reference: Dataset | None, drift: FeatureDrift, class_name: str | None
) -> Finding:
    name = dataset.binding.table_name
    message = (
        f"In {name or 'the table'}, {model.format_term_title([drift.feature])} "
        f"{describe_feature_drift(dataset, reference, drift, model)}."
    )
    if drift.relative_shift >= MIN_RELATIVE_SHIFT:
        message += f" Average effect: {format_effect(model, drift.score_shift, class_name)}."
    # With the checksum, a dismissal does not extend to other values under the same dataset name.
    checksum = zlib.crc32(name.encode() + drift.fractions.round(6).tobytes())
    return Finding(
        id=build_finding_id("drift", (drift.feature,), f"{checksum:08x}"),
        kind="drift",
        features=(drift.feature,),
        message=message,
        score=_MIN_PRIORITY + 0.2 * min(drift.relative_shift, 1.0),
        term=find_primary_terms(model)[drift.feature][0].features,
        dataset_name=name,
    )


def iterate_drift_findings(model: Model, sources: DriftSources) -> Iterator[Finding]:
    """Yield a finding for each feature of `model` with serious drift in each dataset of `sources`."""
    for dataset in sources.datasets:
        reference = sources.get_reference(dataset)
        result = measure_drift(model, dataset, reference)
        for drift in result.features:
            if drift.level == "serious":
                yield _build_finding(model, dataset, reference, drift, result.class_name)
