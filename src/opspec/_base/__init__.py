"""What every layer may use: diagnostics, dtypes, backends, settings and file writing."""
