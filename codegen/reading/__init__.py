"""Reads YAML specs into the model, and reports every mistake with its place."""
