"""The compiled inner loops. They operate on NumPy arrays, without bounds checks or allocation."""
