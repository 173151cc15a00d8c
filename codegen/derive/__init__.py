"""Derives an op's steps from its dtypes, attributes and shape patterns."""
