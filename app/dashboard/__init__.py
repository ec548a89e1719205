"""The Dash interface. `application.py` lists every feature module."""
