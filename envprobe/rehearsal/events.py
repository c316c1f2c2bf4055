"""What the child reports, a JSON line for each."""

from msgspec import Struct


class _Event(Struct, tag_field="kind"):
    pass


class Ready(_Event, tag="ready"):
    """The engine is imported, and no rehearsal is running."""


class Entered(_Event, tag="stage"):
    stage: str


class Error(_Event, tag="error"):
    stage: str
    # False where the child stepped over it.
    fatal: bool
    words: str
    causes: tuple[str, ...]
    # The traceback, outermost first, as "vllm/config/model.py:812 in verify".
    places: tuple[str, ...]
    # Made by a `raise` or an `assert`, and not by a slip such as a missing attribute.
    deliberate: bool
    # Raised by the pretence's own code.
    ours: bool
    # By stage: the first thing that the process had made up in it.
    guesses: dict[str, str]
    # The modules that were being imported, outermost first.
    importing: tuple[str, ...]
    traceback: str


class Note(_Event):
    text: str


class NotTried(Note, tag="not-tried"):
    pass


class Unloaded(Note, tag="unloaded"):
    pass


class OperatorSteppedOver(Note, tag="stepped-over-operator"):
    pass


class Size(_Event, tag="measured"):
    what: str
    size: int


class Ranks(_Event, tag="ranks"):
    tensor_parallel: int
    pipeline_parallel: int


class Unanswered(_Event, tag="unanswered"):
    """The server started, and declined every request."""


class Finished(_Event, tag="finished"):
    pass


class Exited(_Event, tag="exited"):
    signal: int | None


Event = (
    Ready | Entered | Error | NotTried | Unloaded | OperatorSteppedOver | Size | Ranks | Unanswered | Finished | Exited
)
