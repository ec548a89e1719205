"""The choices that define a training run on a table."""

from typing import Literal

from msgspec import Struct

from ebm_engine import training
from ebm_engine.formats.column_types import ColumnKind


class Split(Struct, frozen=True, kw_only=True):
    """The specification of the held-out rows.

    Parameters
    ----------
    method : {"random", "group", "time"}, default="random"
        Whether to hold out random rows, entire groups or the latest dates.
    share : float, default=0.2
        The fraction of rows to hold out, in [0, 1). A split by group or time approximates it. 0 holds out none.
    column : str, optional
        The column of groups or dates. It is never a feature.
    day_first : bool, optional
        The date order. Required only if all dates are ambiguous, such as 03/04/2021.
    """

    method: Literal["random", "group", "time"] = "random"
    #: The fraction of rows to hold out. A split by group or time approximates it. 0 holds out none.
    share: float = 0.2
    #: The column of groups or of dates. It is never a feature.
    column: str | None = None
    #: The date order. Required only if all dates are ambiguous, such as 03/04/2021.
    day_first: bool | None = None


class Recipe(Struct, frozen=True, kw_only=True):
    """The specification of a training run on a table.

    Parameters
    ----------
    target : str
        The name of the target column.
    columns : dict of str to {"continuous", "nominal"}, optional
        The features and their types. The target and `split.column` are ignored here. None selects the proposed
        columns, which exclude identifiers, dates, free text and constants.
    include : tuple of str, default=()
        Columns to use in addition to `columns`, with their proposed types.
    objective : str, optional
        "log_loss" for classification; "rmse", "poisson_deviance" and so on for regression. None infers it from the
        target.
    split : Split, default=Split()
        The held-out rows.
    weight, exposure, group : str, optional
        The columns of sample weights, of exposures (which require a log link and select "poisson_deviance" by
        default), and of groups whose rows stay on one side of every split. They are never features.
    monotone : dict of str to {"up", "down"}, default={}
        The direction in which the prediction must change as each of these continuous features increases.
    where : tuple of (str, str), optional
        A column and a value. Only the rows with that value are used, and the column is never a feature.
    pairs : int, float, str or None, default=10
        The number of interactions, or a fraction or multiple of the feature count (0.5, "3x"). None uses the
        estimators' default.
    max_bins, outer_bags, max_rounds, n_jobs : int
        As in the estimators, with the same defaults. `n_jobs` may be None.
    seed : int, default=42
        The random seed of the split and the fit.
    decimal_separator : {".", ","}, optional
        Required only for columns with ambiguous values such as 2.174.
    check_size : bool, default=True
        Whether to require at least 10 training rows and at most 50 classes.
    unreadable_as_missing : bool, default=True
        If False, a value such as "<0.1" in a numeric column raises `UnreadableValuesError`.
    skip_unlabelled : bool, default=True
        If False, a row without a target value raises `UnlabelledRowsError`.
    """

    target: str
    #: The features and their types. The target and `split.column` are ignored here. None selects the proposed
    #: columns, which omit identifiers, dates, free text and constants.
    columns: dict[str, ColumnKind] | None = None
    #: Columns to use in addition to `columns`, with their proposed kinds.
    include: tuple[str, ...] = ()
    #: "log_loss" for classes; "rmse", "poisson_deviance" and so on for numbers. None decides by the target.
    objective: str | None = None
    split: Split = Split()
    weight: str | None = None
    exposure: str | None = None
    group: str | None = None
    monotone: dict[str, Literal["up", "down"]] = {}
    where: tuple[str, str] | None = None
    #: A count, or a fraction or multiple of the features (0.5, "3x"). None is the estimators' default.
    pairs: int | float | str | None = 10
    max_bins: int = training.Settings.max_bins
    outer_bags: int = training.Settings.outer_bags
    max_rounds: int = training.Settings.max_rounds
    n_jobs: int | None = training.Settings.n_jobs
    seed: int = 42
    #: Required only for columns with ambiguous values such as 2.174.
    decimal_separator: Literal[".", ","] | None = None
    #: False lifts the limits of 10 training rows and 50 classes.
    check_size: bool = True
    #: False rejects a numeric column with cells such as "<0.1", by raising `UnreadableValuesError`.
    unreadable_as_missing: bool = True
    #: False rejects rows without an outcome, by raising `UnlabelledRowsError`.
    skip_unlabelled: bool = True

    @property
    def reserved_columns(self) -> list[str]:
        """The columns that have another role, and are therefore never features."""
        split_column = None if self.split.method == "random" else self.split.column
        where_column = None if self.where is None else self.where[0]
        names = (self.target, split_column, where_column, self.weight, self.exposure, self.group)
        return [name for name in names if name is not None]
