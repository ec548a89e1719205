"""The text of a comparison of updates, shared by the page and the command line."""

from ebm_engine.formatting import format_count, format_list
from ebm_engine.model import Model
from ebm_engine.updating.comparison import UpdateComparison
from ebm_engine.updating.steps import STEP_LABELS, UpdateStep

_STEP_EXPLANATIONS: dict[UpdateStep, str] = {
    "none": "Keeps the model as it is.",
    "intercept": "Raises or lowers every prediction. No graph changes.",
    "slope": "Also makes all effects stronger or weaker, by one factor.",
    "scales": "Also makes each term stronger or weaker, as far as the cases support it.",
    "reshape": "Also changes the shape of the terms whose effect differs in this dataset.",
}


def format_update_table(model: Model, comparison: UpdateComparison) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows of a table with one row per candidate in `comparison`."""
    baseline_loss = comparison.candidates["none"].loss
    header = [
        "Update",
        "What it does",
        f"Held-out {'log loss' if model.is_classifier else 'deviance'}",
        "Change",
    ]
    return header, [
        [
            STEP_LABELS[step] + " (proposed)" * (step == comparison.proposed),
            _STEP_EXPLANATIONS[step],
            f"{candidate.loss:#,.4g}".removesuffix("."),
            f"{candidate.loss / baseline_loss - 1:+z.1%}" if candidate.edit and baseline_loss else "",
        ]
        for step, candidate in comparison.candidates.items()
    ]


def describe_proposal(model: Model, comparison: UpdateComparison) -> str:
    """Describe the proposed step, the reason for it and the terms that are locked, in complete sentences."""
    cases = format_count(comparison.row_count, "case")
    sentences = [
        f"No update is clearly better than the current model, in a cross-validation on {cases}."
        if comparison.proposed == "none"
        else f"“{STEP_LABELS[comparison.proposed]}” is the smallest update that is within one standard error of "
        f"the best, in a cross-validation on {cases}."
    ]
    if comparison.locked:
        titles = format_list([model.format_term_title(key) for key in comparison.locked])
        sentences.append(f"These terms are locked by your edits, and keep their scores: {titles}.")
    if "scales" in comparison.candidates and "reshape" not in comparison.candidates:
        sentences.append("No unlocked term shows a change in shape, so none is reshaped.")
    return " ".join(sentences)
