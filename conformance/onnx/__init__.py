"""Maps ops to ONNX models, and runs these on any implementation of ONNX's `Backend` interface."""
