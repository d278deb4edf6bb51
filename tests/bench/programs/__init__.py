"""Programs whose round trips are counted. Each function named in bench/trips.py is one row."""
