"""The spec compiler: YAML to a frozen model, and the model to bindings. Not a public API."""
