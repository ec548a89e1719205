"""The edit types that change whole terms, features, the intercept or the metadata of a model."""

from typing import Literal

from ebm_engine.editing.base_edit import (
    BaseEdit,
    describe_binary_response,
    describe_ordered_region,
    format_unit_title,
)
from ebm_engine.editing.selection import Region
from ebm_engine.editing.spellings import SpellingPairs, format_spellings
from ebm_engine.editing.units import ValueUnit
from ebm_engine.formatting import format_count, format_exact_number
from ebm_engine.model import ClassLabel, Model, Term, TermKey


class MonotonizeFeature(BaseEdit, frozen=True, kw_only=True, tag="monotonizefeature"):
    """Make predictions monotone in a feature for every row, by a minimal change to its terms.

    Parameters
    ----------
    feature : str
        The name of the feature.
    direction : {'up', 'down', 'auto'}, default='auto'
        'auto' selects the direction of the trend. An estimator first uses an expectation of its review.
    where : Region, optional
        The range of the feature to change; by default all of it.
    class_label : str, int, float or bool, optional
        The class whose probability must be monotone. Required for a multiclass model.
    include_edges : bool, default=True
        Whether the steps into and out of `where` must be monotone too.
    is_complement : bool, default=False
        Whether `direction` refers to a binary model's first class instead of its second.
    """

    feature: str
    direction: Literal["up", "down", "auto"] = "auto"
    where: Region | None = None
    class_label: ClassLabel | None = None
    include_edges: bool = True
    is_complement: bool = False

    def format_description(self, model: Model) -> str:
        shape = {"up": "only rise", "down": "only fall", "auto": "monotone"}[self.direction]
        parts = describe_binary_response(model, self.is_complement)
        parts += describe_ordered_region(model, self.where, self.include_edges)
        parts += [] if self.class_label is None else [f"class {model.get_class_title(self.class_label)}"]
        scope = f" ({'; '.join(parts)})" if parts else ""
        return f"Make {model.format_term_title([self.feature])} {shape} for every case{scope}"


class Purify(BaseEdit, frozen=True, kw_only=True, tag="purify"):
    """Move an interaction's lower-order effects to other terms and the intercept. Predictions do not change.

    Parameters
    ----------
    term : tuple of str
        The names of the interaction's features.
    """

    term: TermKey

    def format_description(self, model: Model) -> str:
        return f"Purify {model.format_term_title(self.term)} into its main effects"


class Centre(BaseEdit, frozen=True, kw_only=True, tag="centre"):
    """Move a term's weighted mean to the intercept. Predictions do not change.

    Parameters
    ----------
    term : tuple of str
        The names of the term's features.
    """

    term: TermKey

    def format_description(self, model: Model) -> str:
        return f"Centre {model.format_term_title(self.term)}"


class RemoveTerm(BaseEdit, frozen=True, kw_only=True, tag="removeterm"):
    """Remove a term, and add its weighted mean to the intercept.

    Parameters
    ----------
    term : tuple of str
        The names of the term's features.
    """

    term: TermKey

    def format_description(self, model: Model) -> str:
        return f"Remove the term {model.format_term_title(self.term)}"


class RemoveFeature(BaseEdit, frozen=True, kw_only=True, tag="removefeature"):
    """Remove a feature and its terms, and add their weighted means to the intercept.

    Parameters
    ----------
    feature : str
        The name of the feature.
    """

    feature: str

    def format_description(self, model: Model) -> str:
        interaction_count = sum(len(term.axes) > 1 for term in model.get_feature_terms(self.feature))
        suffix = f" and its {format_count(interaction_count, 'interaction')}" if interaction_count else ""
        return f"Remove the feature {model.format_term_title([self.feature])}{suffix}"


class TreatMissingAs(BaseEdit, frozen=True, kw_only=True, tag="treatmissingas"):
    """Give missing values of a feature the scores of another value.

    Parameters
    ----------
    feature : str
        The name of the feature.
    value : float or str
        The number or category whose scores are copied.
    term : tuple of str, optional
        The only term to change; by default every term that uses the feature.
    """

    feature: str
    value: float | str
    term: TermKey | None = None

    def format_description(self, model: Model) -> str:
        value = f"'{self.value}'" if isinstance(self.value, str) else format_exact_number(self.value)
        scope = f" in {model.format_term_title(self.term)}" if self.term else ""
        return f"Treat a missing {model.format_term_title([self.feature])} like {value}{scope}"


class Recalibrate(BaseEdit, frozen=True, kw_only=True, tag="recalibrate"):
    """Shift the intercept.

    Parameters
    ----------
    shift : tuple of float
        The amount to add to the stored intercept, one number per output.
    aim : str, default=''
        The calibration target, for the description.
    is_complement : bool, default=False
        Whether the description refers to a binary model's first class. It does not affect `shift`.
    table_name, table_hash : str, default=''
        The name and the SHA-256 of the table to which `shift` was fitted, if any.
    """

    shift: tuple[float, ...]
    aim: str = ""
    is_complement: bool = False
    table_name: str = ""
    table_hash: str = ""

    def format_description(self, model: Model) -> str:
        unit = ValueUnit(model, is_complement=self.is_complement)
        amounts = ", ".join(f"{unit.sign * amount:+.4g}" for amount in self.shift)
        amounts += f" ({format_unit_title(unit)})" if len(model.classes or ()) == 2 else ""
        aim, table = f" to {self.aim}" * bool(self.aim), f", on {self.table_name}" * bool(self.table_name)
        return f"Recalibrate the intercept by {amounts}{aim}{table}"


class DeclareOffset(BaseEdit, frozen=True, kw_only=True, tag="declareoffset"):
    """Record that the model was fitted with an exposure or an offset, so that its exports require one.

    InterpretML's files do not record this. No score changes.

    Parameters
    ----------
    exposure_name : str, default=''
        The name of the exposure column, which requires the log link. If empty, the offset is an `init_score`.
    is_required : bool, default=True
        False withdraws an earlier declaration.
    """

    exposure_name: str = ""
    is_required: bool = True

    def format_description(self, model: Model) -> str:
        if not self.is_required:
            return "Record that the model needs no exposure or offset"
        if self.exposure_name:
            return f"Record that the model predicts a rate per unit of '{self.exposure_name}'"
        return "Record that the model's score is added to an offset"


class Refit(BaseEdit, frozen=True, kw_only=True, tag="refit"):
    """The result of a refit or a model update on a dataset. It is valid only for the model it was computed from."""

    #: The new scores of the terms that were boosted again, and the pairs that are new.
    refitted: tuple[Term, ...] = ()
    added: tuple[Term, ...] = ()
    #: Added to the intercept, one number per output.
    shift: tuple[float, ...]
    n_locked: int
    n_rows: int
    table_name: str = ""
    table_hash: str = ""
    #: For a model update, the description of what was fitted, such as "intercept and slope (× 0.8)".
    update_step: str = ""

    def format_description(self, model: Model) -> str:
        if self.update_step:
            locked = f", around {format_count(self.n_locked, 'locked term')}" if self.n_locked else ""
            table = f" of {self.table_name}" if self.table_name else ""
            return f"Update the {self.update_step}{locked}, on {self.n_rows:,} rows{table}"
        parts = []
        if count := len(self.refitted):
            around = f" around {self.n_locked:,} locked" if self.n_locked else ""
            parts.append(f"refit {format_count(count, 'term')}{around}")
        parts += [f"add the pair {model.format_term_title(term.features)}" for term in self.added]
        action, table = " and ".join(parts), f" of {self.table_name}" if self.table_name else ""
        return f"{action[:1].upper()}{action[1:]}, on {self.n_rows:,} rows{table}"


class Describe(BaseEdit, frozen=True, kw_only=True, tag="describe"):
    """Set a feature's display name and unit. Columns are still matched by the feature's name.

    Parameters
    ----------
    feature : str
        The name of the feature.
    display_name : str, default=''
        The name to display; if empty, `feature`.
    unit : str, default=''
        The unit of measurement to display.
    """

    feature: str
    display_name: str = ""
    unit: str = ""

    def format_description(self, model: Model) -> str:
        unit = f" in {self.unit}" if self.unit else ""
        return f"Show {self.feature} as '{self.display_name or self.feature}'{unit}"


class NameOutcome(BaseEdit, frozen=True, kw_only=True, tag="nameoutcome"):
    """Set the display names of the outcome, its classes and the rows. Labels and predictions do not change.

    Parameters
    ----------
    outcome : str, default=''
        A noun for the outcome, such as 'death'.
    event_class : str, default=''
        The label of the class of a binary model in which the outcome occurs; by default the second class.
    classes : tuple of (str, str), default=()
        Pairs of a class label, as text, and its name.
    cases : str, default=''
        A plural noun for the rows, such as 'patients'.
    """

    outcome: str = ""
    event_class: str = ""
    classes: tuple[tuple[str, str], ...] = ()
    cases: str = ""

    def format_description(self, model: Model) -> str:
        parts = [f"the outcome '{self.outcome}'"] * bool(self.outcome)
        parts += [f"class {label} '{name}'" for label, name in self.classes]
        parts += [f"the cases '{self.cases}'"] * bool(self.cases)
        return f"Call {', '.join(parts)}" if parts else "Remove the names of the outcome and its classes"


class AddSpellings(BaseEdit, frozen=True, kw_only=True, tag="addspellings"):
    """Store alternative spellings of the categories of `feature` in the model. No score changes.

    This package already maps these spellings to their categories, and storing them makes InterpretML do the same.
    `evaluation.spellings` proposes this edit from the values in a table.
    """

    feature: str
    spellings: SpellingPairs

    def format_description(self, model: Model) -> str:
        return (
            f"Add spellings to {model.format_term_title([self.feature])}: {format_spellings(self.spellings)}"
        )


class Revert(BaseEdit, frozen=True, kw_only=True, tag="revert"):
    """Revert an earlier entry. It is valid only within a history; see `revert.propose_revert`."""

    entry: int
    summary: str
    replayed: bool = False

    def format_description(self, model: Model) -> str:
        return f"Revert edit {self.entry} “{self.summary}”" + " and replay the later edits" * self.replayed
