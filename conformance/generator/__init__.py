"""Writes cases from a spec alone. Nothing here knows an op by name."""
