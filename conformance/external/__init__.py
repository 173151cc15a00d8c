"""Holds runtimes from outside to the specs, through the native mappings: `test-backend` and `scoreboard`."""
