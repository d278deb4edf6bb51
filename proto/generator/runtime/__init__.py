"""Generates the exports of libcudart from api/runtime/runtime.txt."""
