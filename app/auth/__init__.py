"""Server access configuration and authentication."""
