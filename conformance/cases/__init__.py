"""What to call: examples, golden vectors, generated cases and their smaller forms."""
