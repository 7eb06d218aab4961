"""What Foothill raises, or warns of, when it finds a fault in a program."""


class RaceError(RuntimeError):
    """Two accesses to the same memory, one of them a write, that nothing orders."""

    __module__ = "foothill"


class RaceWarning(RuntimeWarning):
    """A `RaceError` as a warning, under `--races warn`."""

    __module__ = "foothill"


class LimitError(RuntimeError):
    """A call that the chip refuses. The message starts with the card's own words."""

    __module__ = "foothill"


class LimitValueError(LimitError, ValueError):
    """A `LimitError` where the card raises a ValueError."""


class LimitWarning(UserWarning):
    """A `LimitError` under `--limits warn`, or a warning that a card itself gives."""

    __module__ = "foothill"
