"""ONNX Runtime's Python interface, over the engine."""
