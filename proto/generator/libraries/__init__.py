"""Generates what forwards cuBLAS, cuDNN and the other libraries of the toolkit."""
