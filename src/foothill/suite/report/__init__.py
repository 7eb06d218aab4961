"""Reads the results of shards, and writes the summaries and the page."""
