"""What must come back: errors and shapes from the model, and values from the reference."""
