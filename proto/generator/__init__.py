"""Writes both ends of the wire from the vendor's headers and a call table."""
