"""Plans which cases run in which modes, and runs them in worker processes."""
