"""Reading ONNX models, with the values of large tensors left on disk."""
