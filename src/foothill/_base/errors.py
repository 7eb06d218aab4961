"""What Foothill raises, or warns of, when it finds a fault in a program."""


class RaceError(RuntimeError):
    """Two accesses to the same memory, one of them a write, that nothing orders."""

    __module__ = "foothill"


class RaceWarning(RuntimeWarning):
    """The same, under `--races warn`."""

    __module__ = "foothill"


class LimitError(RuntimeError):
    """A call that the chip refuses. The message starts with the card's own words."""

    __module__ = "foothill"


class LimitWarning(UserWarning):
    """The same under `--limits warn`, and the warnings that a card itself gives."""

    __module__ = "foothill"
