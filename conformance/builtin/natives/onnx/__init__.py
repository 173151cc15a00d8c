"""ONNX's nodes, in a module for each family."""
