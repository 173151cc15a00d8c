"""Finds the changes between two revisions of a spec that break its callers."""
