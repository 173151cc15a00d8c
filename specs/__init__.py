"""The built-in op specs, one YAML file an op."""
