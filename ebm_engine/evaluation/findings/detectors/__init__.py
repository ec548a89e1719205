"""One module per check. `scanner.py` calls them."""
