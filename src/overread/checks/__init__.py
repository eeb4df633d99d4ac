"""One subject a file, from measurement to finding. `table.py` lists them."""
