"""The sections of the Validation tab."""
