"""InterpretML's `ebm` object."""
