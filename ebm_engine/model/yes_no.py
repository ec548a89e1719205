"""The labels that mean yes and no."""

_NO_LABELS = frozenset({"0", "0.0", "no", "n", "false", "f", "absent", "negative", "neg", "none", "never"})
_YES_LABELS = frozenset({"1", "1.0", "yes", "y", "true", "t", "present", "positive", "pos", "ever"})


def is_no_label(label: str) -> bool:
    return label.strip().lower() in _NO_LABELS


def is_yes_label(label: str) -> bool:
    return label.strip().lower() in _YES_LABELS
