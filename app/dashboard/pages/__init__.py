"""The router, and the home, training and review pages."""
