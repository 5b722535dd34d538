"""The published networks that run on ONNX Runtime, with no torch. Each is one file, which states its graph."""
