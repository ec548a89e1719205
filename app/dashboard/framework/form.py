"""Typed access to the values of the page's inputs."""

from app.dashboard.framework.number_range import UNBOUNDED, NumberRange
from app.dashboard.framework.state import FieldValue, ViewState
from ebm_engine.errors import InputError
from ebm_engine.model.text_values.normalization import normalize_number

_MAX_INPUT_MAGNITUDE = 1e100


class Form:
    """The fields of a view. A getter returns its default if the field is unset or has another type."""

    def __init__(self, view: ViewState) -> None:
        self._view = view

    def find_text(self, name: str) -> str | None:
        """Return the text of field `name`, or None if it has none."""
        value = self._view.fields.get(name)
        return value if isinstance(value, str) else None

    def get_text(self, name: str, default: str = "") -> str:
        text = self.find_text(name)
        return default if text is None else text

    def get_texts(self, prefix: str) -> dict[str, str]:
        """Return the text fields whose names start with `prefix`, keyed by the rest of the name."""
        return {
            name.removeprefix(prefix): value
            for name, value in self._view.fields.items()
            if name.startswith(prefix) and isinstance(value, str)
        }

    def is_checked(self, name: str, default: bool = False) -> bool:
        value = self._view.fields.get(name)
        return value if isinstance(value, bool) else default

    def get_items(self, name: str) -> list[str]:
        value = self._view.fields.get(name)
        return value if isinstance(value, list) else []

    def parse_number(
        self, name: str, label: str, default: str = "", allowed: NumberRange = UNBOUNDED
    ) -> float | None:
        """Parse field `name` as a number with a decimal point or comma; return None if it is empty.

        A trailing percent sign is accepted, and ignored, only if `allowed.is_percentage`.
        Raise an InputError that names the field's visible `label` if the text is not a number in `allowed`.
        """
        text = self.get_text(name, default).strip()
        if not text:
            return None
        number_text = text.removesuffix("%").rstrip()
        if number_text != text and not allowed.is_percentage:
            raise InputError(f"{label}: '{text}' is a percentage, but this field takes a plain number.")
        normalized_text = normalize_number(number_text)
        if (
            normalized_text is None
            or not abs(float(normalized_text)) < float("inf")
            or number_text[-1].isalpha()
        ):
            raise InputError(
                f"{label}: '{text}' is not a clear number. Write it like 1234.5 or 0,5, without separators."
            )
        if abs(float(normalized_text)) > _MAX_INPUT_MAGNITUDE:
            raise InputError(f"{label}: '{text}' is too large; the limit is {_MAX_INPUT_MAGNITUDE:g}.")
        if float(normalized_text) not in allowed:
            raise InputError(f"{label}: '{text}' is out of range; it must be {allowed.format_limits()}.")
        return float(normalized_text)

    def require_number(
        self, name: str, label: str, default: str = "", allowed: NumberRange = UNBOUNDED
    ) -> float:
        """Parse field `name` as a number; raise an InputError that names `label` if it is empty."""
        number = self.parse_number(name, label, default, allowed)
        if number is None:
            raise InputError(f"Type a number for “{label}”.")
        return number

    def require_integer(
        self, name: str, label: str, default: str = "", allowed: NumberRange = UNBOUNDED
    ) -> int:
        number = self.require_number(name, label, default, allowed)
        if not number.is_integer():
            raise InputError(f"{label}: '{self.get_text(name, default).strip()}' is not a whole number.")
        return int(number)

    def set_value(self, name: str, value: FieldValue) -> None:
        """Overwrite field `name` and render its input again; None restores the default."""
        self._view.fields[name] = value
        self._view.written[name] = self._view.written.get(name, 0) + 1

    def clear_fields(self, prefix: str) -> None:
        """Restore the default of every field whose name starts with `prefix`."""
        for name, value in list(self._view.fields.items()):
            if name.startswith(prefix) and value is not None:
                self.set_value(name, None)
