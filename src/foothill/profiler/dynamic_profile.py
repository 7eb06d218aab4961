"""Profiling that is turned on from outside. Libraries import it; its functions are missing."""
