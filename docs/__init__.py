"""The manual, which ships so that `opspec docs` builds the whole site anywhere."""
