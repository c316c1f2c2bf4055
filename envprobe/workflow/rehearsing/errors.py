"""What ends a rehearsal before the engine is started."""


class CannotRehearse(Exception):
    """No truthful rehearsal is possible. The message says why, and what to do."""
