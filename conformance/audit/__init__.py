"""Finds where the frameworks' own ops differ from the specs."""
