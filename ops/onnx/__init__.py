"""What ops use to write their ONNX form: a graph builder, padded rows and state, and equations as operators."""
