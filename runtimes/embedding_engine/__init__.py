"""The parts of the TPU embedding engine, and of sharded tables, that need no framework."""
