"""The exception and the warning that report unusable input."""


class InputError(ValueError):
    """Raised for invalid input: a file, a dataset, an edit or an argument.

    A subclass of ValueError. Its message is suitable for display to the user who supplied the input.
    """


class UnseenValueWarning(UserWarning):
    """Warning that some input values have no learned score, because they did not occur in training."""
