"""Writes NVML's exports, and the queries that both ends know, from its table."""
