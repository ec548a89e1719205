"""The export, compare, names and help dialogs."""
