"""Generates the exports of libcudart from tables/runtime.txt."""
