"""The portability report: every finding of a run, over all of its processes. Imports no torch."""
