"""The result of `validate`, with its JSON, data frame and text views."""

from dataclasses import dataclass

import pandas as pd

from ebm_engine.errors import InputError
from ebm_engine.evaluation.cohorts.conditions import format_conditions
from ebm_engine.evaluation.performance.pooling import PooledEstimate
from ebm_engine.evaluation.validation.dataset_validation import DatasetValidation, ValidationSettings
from ebm_engine.evaluation.validation.limits import LimitCheck
from ebm_engine.evaluation.validation.serialization import (
    JsonValue,
    convert_to_strict_json,
    serialize_dataset,
)
from ebm_engine.evaluation.validation.text_report import format_text_report
from ebm_engine.model import Model

#: The columns that identify a row of each section's data frame, after "dataset".
_SECTION_KEYS = {
    "metrics": "metric",
    "original_metrics": "metric",
    "metric_changes": "metric",
    "drift": "feature",
    "subgroups": "label",
    "miscalibrated_subgroups": "label",
    "changed_effects": "term",
    "trend": "period",
}


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class ValidationResult:
    """The results of `validate`. Printing it gives the tables of `ebm-workbench validate`.

    Attributes
    ----------
    datasets : dict of str to DatasetValidation
        The results of each dataset, by name.
    pooled : dict of str to PooledEstimate
        By metric key: the random-effects summary across the datasets whose metrics are not apparent. It is empty for
        fewer than two.
    """

    model: Model
    settings: ValidationSettings
    datasets: dict[str, DatasetValidation]
    pooled: dict[str, PooledEstimate]
    limit_checks: list[LimitCheck]

    @property
    def passed(self) -> bool:
        """Whether every limit was evaluated and met. True if there are no limits."""
        return all(check.passed for check in self.limit_checks)

    def to_dict(self) -> dict[str, JsonValue]:
        """Convert the results to the structure that `ebm-workbench validate --json` prints.

        Returns
        -------
        dict
            Has the keys "datasets", "pooled", "limits", "passed", "reference" and "subgroup". An undefined number
            is None, so the result is strict JSON.
        """
        limits = [
            {"dataset": name, **limit._asdict(), "value": value, "passed": passed, "message": message}
            for name, limit, value, passed, message in self.limit_checks
        ]
        return convert_to_strict_json(
            {
                "datasets": {name: serialize_dataset(result) for name, result in self.datasets.items()},
                "pooled": {key: estimate._asdict() for key, estimate in self.pooled.items()},
                "limits": limits,
                "passed": self.passed,
                "reference": self.settings.reference,
                "subgroup": format_conditions(self.settings.conditions) or None,
            }
        )

    def to_frame(self, section: str = "metrics") -> pd.DataFrame:
        """Convert one section of the results of all datasets to a data frame.

        Parameters
        ----------
        section : str, default="metrics"
            One of "metrics", "original_metrics", "metric_changes", "drift", "subgroups", "miscalibrated_subgroups",
            "changed_effects" and "trend".

        Returns
        -------
        pandas.DataFrame
            Indexed by the dataset and the metric, feature, subgroup label, term or period. The columns are the keys
            in `to_dict`, with nested keys joined by points.

        Raises
        ------
        InputError
            If `section` is unknown.
        """
        if section not in _SECTION_KEYS:
            raise InputError(f"section must be one of {', '.join(_SECTION_KEYS)}, got {section!r}.")
        index, records = ["dataset", _SECTION_KEYS[section]], []
        for name, result in self.datasets.items():
            items = convert_to_strict_json(serialize_dataset(result)[section])
            if isinstance(items, dict):
                items = [{"metric": key, **estimate} for key, estimate in items.items()]
            records += [{"dataset": name, **item} for item in items]
        return (pd.json_normalize(records) if records else pd.DataFrame(columns=index)).set_index(index)

    def __repr__(self) -> str:
        return format_text_report(self.model, self.settings, self.datasets, self.pooled, self.limit_checks)
