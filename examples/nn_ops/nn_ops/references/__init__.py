"""What each op means, for the conformance suite."""
