"""Finds the slots of a TensorRT release by watching its Python bindings."""
