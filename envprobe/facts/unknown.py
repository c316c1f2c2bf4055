"""The two ways in which a question has no answer."""

from typing import TypeVar

Value = TypeVar("Value")


class Unknown(Exception):
    """Facts that could not be read, by their paths. The rule that asked is reported as unchecked."""

    def __init__(self, *missing: str) -> None:
        super().__init__(*missing)
        self.missing = missing


class NotApplicable(Exception):
    """The question does not arise, as with flags where there is no launch. The rule that asked is false."""


def need(value: Value | None, path: str) -> Value:
    if value is None:
        raise Unknown(path)
    return value
