"""One-sentence explanations of the metrics and the terms of art, for readers who are not statisticians."""

from ebm_engine.evaluation.performance.metric_definitions import METRICS

_CONCEPTS = {
    "Adjusted p-value": "How likely such a difference is by chance alone, allowing for the number of graphs tested",
    "Apparent": "Measured on cases that the model has learned from, so it will look better than on new cases",
    "Bag": "One of several fits to random parts of the training data; the model is their average",
    "Baseline": "The prediction for a case that is average on every graph, from which each graph adds or subtracts",
    "Bin": "A range of values that all get the same effect: one step of a graph",
    "Calibration": "How well predictions match what happens: of 100 cases given a risk of 20%, about 20 should have it",
    "Challenger": "A different kind of model fitted to the same cases, to show whether anything does better",
    "Class": "One of the possible outcomes, such as died or survived",
    "Confidence interval": "The range in which the true value probably lies, given how many cases there are",
    "Decision curve": "The net benefit of acting on the model at each threshold, against treating all or none",
    "Discrimination": "How well the model ranks cases with the outcome above those without it",
    "Drift": "A difference between these cases and those that the model was trained on",
    "Even spread": "Stretch the axis where there are many cases, and squeeze it where there are few",
    "Most cases": "Leave the few most extreme values out of view",
    "Rate": "The predicted amount per unit of exposure, for a case that has this value and is otherwise average",
    "Ratio": "How many times the prediction of the average case",
    "Log ratio": "The scale on which the graphs add up: 0 is the average case, and +0.69 doubles the prediction",
    "Exposure": "How long or how much each case was at risk, such as years insured; the predicted rate is per unit",
    "Feature": "One thing that the model knows about a case, such as age or a test result",
    "Finding": "A place where a graph looks implausible or rests on few cases, for you to fix or dismiss",
    "Flagged": "Given a prediction at or above the threshold",
    "Held out": "Kept away from training, so that it gives a fair test",
    "Importance": "How far a graph moves the prediction of a typical case, up or down",
    "Interaction": "An extra effect of two features together, on top of the graph of each",
    "Intercept": "The baseline on the model's own scale; changing it moves every prediction the same way",
    "Log-odds": "The scale on which the graphs add up: 0 is the average case, and +0.69 doubles the odds",
    "Main effect": "The graph of one feature on its own, without its pairs",
    "Missing": "No value was recorded; the model has a separate effect for that",
    "Monotone": "Only rising or only falling, never turning back",
    "O/E": METRICS["observed_expected_ratio"].explanation,
    "Odds ratio": "How many times the odds of the average case: × 2 doubles the odds, and × 0.5 halves them",
    "Offset": "A number from outside the model that is added to each case's score",
    "Pair": "A graph of two features together, which adds to the graph of each",
    "Positive class": "The outcome whose risk is shown, and for which cases are flagged",
    "Prevalence": "The share of cases that have the outcome",
    "PSI": "Population stability index, or how far a distribution has moved: under 0.1 is little, over 0.25 a lot",
    "Recalibrate": "Move all predictions up or down together, so that their average matches what happened",
    "Refit": "Train the unedited graphs again, while the edited ones stay as they are",
    "Risk": "On a graph, the predicted probability for a case that has this value and is otherwise average",
    "ROC curve": "The share of outcomes found against the share of false alarms, at every threshold",
    "Score": "The baseline plus the effect of every graph, before it is turned into a prediction",
    "Slope": METRICS["calibration_slope"].explanation,
    "Spread between fits": "How much repeated fits (bags) disagree; where the band is wide, the graph is less sure",
    "Subgroup": "The cases that meet conditions which you choose, such as women over 80",
    "Term": "One graph of the model, for a feature or a pair; a prediction adds up all of them",
    "Threshold": "The prediction at or above which a case is flagged for action",
    "Unseen": "A value that the model never met in training, such as a new category or unreadable text",
    "Weight": "How many cases a row stands for",
}
#: The explanation of each metric and term of art, by its label, in alphabetical order.
GLOSSARY = {
    label: f"{explanation}."
    for label, explanation in sorted(
        (_CONCEPTS | {metric.label: metric.explanation for metric in METRICS.values()}).items(),
        key=lambda item: item[0].casefold(),
    )
}


def find_explanation(text: str) -> str | None:
    """Return the explanation of the label that the first line of `text` is or ends with, such as "Largest PSI"."""
    line = text.partition("\n")[0]
    return GLOSSARY.get(line) or GLOSSARY.get(line.rpartition(" ")[2])


def search_glossary(query: str) -> dict[str, str]:
    """Return the entries that contain `query` in any letter case, with matches in the label first."""
    query = query.strip().casefold()
    label_matches = {label: text for label, text in GLOSSARY.items() if query in label.casefold()}
    return label_matches | {label: text for label, text in GLOSSARY.items() if query in text.casefold()}
