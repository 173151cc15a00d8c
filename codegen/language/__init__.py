"""The rule language: its trees, parser, types, simplifier and printer."""
