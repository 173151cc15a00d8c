"""The conformance suite: cases, references, golden vectors and the runner. Not a public API."""
