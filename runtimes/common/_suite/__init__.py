"""What the backends' adapters share."""
