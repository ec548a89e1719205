"""The estimators' methods that fit an edited model to labelled rows: refit and model updating."""

from collections.abc import Sequence
from typing import Self

from msgspec.structs import replace
from numpy.typing import ArrayLike

from ebm_engine.errors import InputError
from ebm_engine.estimators.argument_types import InitScore, TableLike
from ebm_engine.estimators.docstrings import fill_docstring
from ebm_engine.estimators.editing import EditMethods
from ebm_engine.estimators.named_columns import find_column
from ebm_engine.evaluation.notes import standing
from ebm_engine.model import Model, Rows
from ebm_engine.model.inputs import parse_rows
from ebm_engine.model.target import Target
from ebm_engine.training.preprocessing.targets import encode_target, parse_groups, parse_sample_weight
lazy from ebm_engine.training.refit import refit
lazy from ebm_engine.updating.comparison import UpdateComparison, compare_updates
lazy from ebm_engine.updating.steps import UpdateStep


class RefitMethods(EditMethods):
    def _parse_labelled_rows(
        self,
        model: Model,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        init_score: InitScore | None,
        groups: ArrayLike | None,
        extra_features: Sequence[str] = (),
    ) -> tuple[Rows, Target]:
        """Parse the arguments of a fit of `model`. Weights, offsets and groups default to the recorded columns."""
        rows = parse_rows(model, X, extra_features, self._column_by_feature)
        group_name = model.group_name
        if groups is None and group_name and (groups := find_column(X, group_name)) is None:
            raise InputError(
                f"This model was fitted with the groups '{group_name}', and X has no such column. Add it or pass "
                "groups; for independent rows, pass groups=np.arange(len(X))."
            )
        target = replace(
            encode_target(model, y, len(rows)),
            weights=parse_sample_weight(
                self._resolve_sample_weight(X, sample_weight, is_required=True), len(rows)
            ),
            offsets=self._compute_offset(model, X, rows, init_score),
            groups=parse_groups(groups, len(rows)),
        )
        return rows, target

    @fill_docstring()
    def refit(
        self,
        X: TableLike,
        y: ArrayLike,
        add_pairs: Sequence[Sequence[int | str]] = (),
        reboost: bool = True,
        *,
        sample_weight: ArrayLike | None = None,
        init_score: InitScore | None = None,
        groups: ArrayLike | None = None,
        reason: str = "",
        author: str = "",
    ) -> Self:
        """Continue boosting the unedited terms, with the edited terms fixed.

        Parameters
        ----------
        $X
        $y
        add_pairs : sequence of pairs of int or str, default=()
            Interactions to add, by feature index or name.
        reboost : bool, default=True
            Whether to boost the existing terms. If False, only `add_pairs` are fitted.
        $sample_weight
        $init_score
        $groups
        $reason_and_author

        $returns_self
        """
        document, pairs = self.to_document(), [tuple(self._resolve_feature_names(pair)) for pair in add_pairs]
        pair_features = [name for pair in pairs for name in pair]
        rows, target = self._parse_labelled_rows(
            document.model, X, y, sample_weight, init_score, groups, pair_features
        )
        edit = refit(
            document.original,
            document.model,
            rows,
            target,
            entries=document.entries,
            expectations=standing(document.notes, document.model).expectations,
            add_pairs=pairs,
            reboost=reboost,
        )
        return self.edit(edit, reason=reason, author=author)

    @fill_docstring()
    def compare_updates(
        self,
        X: TableLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        init_score: InitScore | None = None,
        groups: ArrayLike | None = None,
    ) -> UpdateComparison:
        """Cross-validate successively larger updates of the model on new data, without changing the model.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        $init_score
        $groups

        Returns
        -------
        UpdateComparison
            The cross-validated loss and the edit of each step, and the proposed step.
        """
        document = self.to_document()
        rows, target = self._parse_labelled_rows(document.model, X, y, sample_weight, init_score, groups)
        expectations = standing(document.notes, document.model).expectations
        return compare_updates(
            document.original,
            document.model,
            rows,
            target,
            entries=document.entries,
            expectations=expectations,
        )

    @fill_docstring()
    def update(
        self,
        X: TableLike,
        y: ArrayLike,
        step: UpdateStep | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        init_score: InitScore | None = None,
        groups: ArrayLike | None = None,
        reason: str = "",
        author: str = "",
    ) -> Self:
        """Update the model for new data, with the edited terms fixed.

        Parameters
        ----------
        $X
        $y
        step : {'none', 'intercept', 'slope', 'scales', 'reshape'}, optional
            The update to apply. None applies the one that `compare_updates` proposes.
        $sample_weight
        $init_score
        $groups
        $reason_and_author

        $returns_self
        """
        comparison = self.compare_updates(
            X, y, sample_weight=sample_weight, init_score=init_score, groups=groups
        )
        edit = comparison.get_edit(step)
        return self if edit is None else self.edit(edit, reason=reason, author=author)
