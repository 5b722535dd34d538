"""Networks on ONNX Runtime, as graphs that we build from their publishers' weights."""
