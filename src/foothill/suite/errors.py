"""The one error that a command reports without a traceback."""


class SuiteError(Exception):
    """A bad argument, a broken file or a missing device."""
