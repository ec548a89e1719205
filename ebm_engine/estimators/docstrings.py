"""The numpydoc entries that several public docstrings share."""

from collections.abc import Callable
from dataclasses import fields
from string import Template
from textwrap import indent

from ebm_engine.model.validation import MAX_BAGS
from ebm_engine.training import Settings

#: Type and description by constructor parameter. Defaults come from `Settings`.
_SETTINGS_ENTRIES = {
    "feature_names": (
        "list of str or None",
        "Feature names. None takes the column names of `X`, or generates names.",
    ),
    "feature_types": (
        "list, dict or None",
        "Per feature: 'auto', 'continuous', 'quantile', 'rounded_quantile', 'uniform', 'winsorized',\n"
        "'nominal', a list of cut points, or a list of ordered categories. None infers every type.",
    ),
    "max_bins": ("int", "Maximum number of bins per feature in a main effect. Range: [3, inf)."),
    "max_interaction_bins": ("int", "Maximum number of bins per feature in an interaction. Range: [3, inf)."),
    "interactions": (
        "int, float, str, list of tuple or None",
        "Number of pairs to select with FAST: a count in [0, inf), a fraction of the number of features\n"
        "in [0, 1), or a multiple of it such as '3x'. A list gives the terms explicitly, as tuples of\n"
        "feature names or indices of any length. None selects no pairs.",
    ),
    "exclude": (
        "'mains', list or None",
        "Terms to omit, by feature name or index; 'mains' omits main effects.",
    ),
    "validation_size": (
        "float or int",
        "Size of each outer bag's validation set for early stopping: a fraction in [0, 1) or a row count.\n"
        "0 disables early stopping.",
    ),
    "outer_bags": (
        "int",
        "Number of models to fit on different splits and average. Their standard deviation gives the\n"
        f"error bands. Range: [1, {MAX_BAGS}].",
    ),
    "inner_bags": ("int", "Number of bootstrap trees per boosting step; 0 disables them. Range: [0, inf)."),
    "learning_rate": ("float", "Fraction of the Newton step that each tree applies. Range: (0, inf)."),
    "greedy_ratio": (
        "float",
        "Number of greedy steps per term between cyclic passes; 0 disables them. Range: [0, inf].",
    ),
    "cyclic_progress": (
        "bool or float",
        "Fraction of the cyclic passes that apply their trees; the others only update the gains that\n"
        "greedy steps use. Range: [0, 1].",
    ),
    "smoothing_rounds": (
        "int",
        "Number of initial rounds with random splits for main effects. Range: [0, inf).",
    ),
    "interaction_smoothing_rounds": (
        "int",
        "Number of initial rounds with random splits for interactions. Range: [0, inf).",
    ),
    "max_rounds": ("int", "Maximum number of boosting steps per term in each stage. Range: [0, inf)."),
    "early_stopping_rounds": (
        "int",
        "Number of rounds without improvement of the validation loss after which boosting stops;\n"
        "0 disables early stopping. Range: [0, inf).",
    ),
    "early_stopping_tolerance": (
        "float",
        "Minimum relative decrease of the validation loss that counts as improvement. Range: (-inf, inf).",
    ),
    "callback": (
        "callable or None",
        "Called as ``callback(bag_index, step_index, has_progressed, loss)``. Returning True stops boosting\n"
        "and keeps the model. With a callback, the fit runs on one thread.",
    ),
    "min_samples_leaf": ("int", "Minimum number of rows in a leaf. Range: [0, inf)."),
    "min_hessian": ("float", "Minimum sum of hessians in a leaf. Range: [0, inf)."),
    "reg_alpha": ("float", "L1 penalty on leaf values. Range: [0, inf)."),
    "reg_lambda": ("float", "L2 penalty on leaf values. Range: [0, inf)."),
    "max_delta_step": ("float", "Maximum absolute leaf value; 0 or less sets no limit. Range: [-inf, inf]."),
    "gain_scale": ("float", "Multiplier of a nominal feature's gain in greedy steps. Range: [0, inf)."),
    "min_cat_samples": ("int", "Categories with fewer rows share one leaf. Range: [0, inf)."),
    "cat_smooth": ("float", "Shrinkage of the statistic by which categories are sorted. Range: [0, inf]."),
    "missing": (
        "{'separate', 'low', 'high', 'gain'}",
        "The leaf for missing values: a separate one, that of the lowest or the highest values, or the\n"
        "one that maximizes the gain.",
    ),
    "max_leaves": ("int", "Maximum number of leaves in a main effect's tree. Range: [1, inf)."),
    "monotone_constraints": (
        "list of int, dict or None",
        "Per feature: -1 for decreasing, 0 for unconstrained, or +1 for increasing. Constrained features\n"
        "are excluded from automatic pairs. Not supported for nominal features or multiclass targets.",
    ),
    "objective": (
        "str",
        "The loss: 'log_loss' for a classifier; for a regressor 'rmse', 'rmse_log', 'poisson_deviance',\n"
        "'gamma_deviance', 'tweedie_deviance:variance_power=1.5' or 'pseudo_huber:delta=1.0'.",
    ),
    "n_jobs": (
        "int or None",
        "Number of threads, nonzero: -1 uses all cores and -2 all but one. It does not affect the model.",
    ),
    "random_state": (
        "int, numpy.random.RandomState, numpy.random.Generator or None",
        "Seed of the bags and random splits. None gives a different model on each fit.",
    ),
}

_SHARED_TEXT = {
    "X": """X : DataFrame, dict of columns, list of rows, ndarray or sparse matrix
    Feature values, shape (n_rows, n_features). Named columns match by name, others by position.""",
    "y": """y : array-like of shape (n_rows,)
    Class labels or target values.""",
    "sample_weight": """sample_weight : array-like of shape (n_rows,), optional
    Non-negative row weights. Rows of weight 0 are ignored.""",
    "init_score": """init_score : array-like, str or fitted estimator, optional
    Initial scores on the link scale, shape (n_rows,) or (n_rows, n_classes), the name of their column in `X`,
    or a model that computes them. A model fitted with an array requires `init_score` for prediction.""",
    "groups": """groups : array-like of shape (n_rows,), optional
    A label per row, such as a patient id. Rows with the same label stay on one side of each bag's split.""",
    "reason_and_author": """reason : str, default=''
    The justification that the history entry records.
author : str, default=''
    The author that the history entry records.""",
    "increasing": """increasing : bool or 'auto', default='auto'
    The direction. 'auto' follows an expectation in the model's review, or else the current shape.""",
    "detail_and_history": """detail : {'minimal', 'interpretable', 'mergeable', 'all'}, default='all'
    The level of detail, as in InterpretML.
history : bool, optional
    Whether to include the history. By default it is included, unless it consists only of
    calls to InterpretML's methods, such as `scale`.""",
    "returns_self": """Returns
-------
self
    This estimator, modified in place.""",
    "fitted_attributes": """n_features_in_ : int
    Number of features.
feature_names_in_ : list of str
    Feature names.
feature_types_in_ : list of str
    Per feature: 'continuous', 'nominal' or 'ordinal'.
feature_bounds_ : ndarray of shape (n_features, 2)
    Minimum and maximum training value of each continuous feature; NaN for the others.
unique_val_counts_ : ndarray of shape (n_features,) or None
    Number of distinct training values per feature.
histogram_edges_ : list of ndarray or None
    Histogram edges of each continuous feature.
histogram_weights_ : list of ndarray or None
    Training weight per histogram bin or category.
bins_ : list of list of ndarray or dict
    Per feature and term order, the cut points or a mapping from category to bin index.
term_features_ : list of tuple of int
    Feature indices of each term.
term_names_ : list of str
    Term names; an interaction joins its feature names with ' & '.
term_scores_ : list of ndarray
    Per term, the score of each cell, with one axis per feature and a last axis for three or more
    classes. On a feature axis, index 0 is for missing values and index -1 for unseen values.
standard_deviations_ : list of ndarray or None
    Standard deviation of `term_scores_` across the outer bags.
bagged_scores_ : list of ndarray or None
    `term_scores_` of each outer bag, with the bag axis first.
bin_weights_ : list of ndarray or None
    Per term, the training weight of each cell.
intercept_ : float or ndarray
    The constant score: a float for a regressor, shape (1,) for two classes, else (n_classes,).
bagged_intercept_ : ndarray or None
    `intercept_` of each outer bag.
bag_weights_ : ndarray of shape (n_bags,) or None
    Total training weight of each outer bag.
best_iteration_ : ndarray of shape (n_stages, n_bags) or None
    Number of boosting steps retained per stage and bag.
link_ : str
    Name of the link function, such as 'logit', 'identity' or 'log'.
link_param_ : float
    Parameter of the link function; NaN if it has none.
needs_init_score_ : bool
    Whether the model was fitted with `init_score`, which prediction then requires.
weight_name_ : str
    The name of the Series passed as `sample_weight`, or ''. `score`, `recalibrate` and `refit` read it from `X`.
exposure_name_ : str
    The name of the exposure column, or ''. Prediction reads it from `X`.
group_name_ : str
    The name of the Series passed as `groups`, or ''. `refit` reads it from `X`.
has_fitted_ : bool
    True after fitting or loading.""",
}


def _format_settings(settings_type: type[Settings]) -> dict[str, str]:
    """Return the numpydoc entry of each field of `settings_type`, with that class's default."""
    entries = {}
    for field in fields(settings_type):
        type_name, description = _SETTINGS_ENTRIES[field.name]
        entries[field.name] = (
            f"{field.name} : {type_name}, default={field.default!r}\n{indent(description, '    ')}"
        )
    return entries


def fill_docstring[T](settings_type: type[Settings] = Settings) -> Callable[[T], T]:
    """Return a decorator that replaces each ``$name`` line of a docstring by the shared entry `name`.

    ``$settings`` stands for all constructor parameters, with the defaults of `settings_type`.
    """
    entries = _format_settings(settings_type)
    substitutions = _SHARED_TEXT | entries | {"settings": "\n".join(entries.values())}

    def apply_docstring(target: T) -> T:
        # Python's -OO option removes docstrings.
        target.__doc__ = Template(target.__doc__ or "").substitute(substitutions)
        return target

    return apply_docstring
