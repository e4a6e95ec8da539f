"""A policy's step as an ONNX graph. Each module repeats a part of `agents` or `problem`."""
