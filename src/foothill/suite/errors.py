"""The errors that a command reports without a traceback."""


class SuiteError(Exception):
    """A bad argument, a broken file or a missing device."""


class WriteError(SuiteError):
    """A file could not be written. What was written before it is whole."""
