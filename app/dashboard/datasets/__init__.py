"""The dialogs that bind a table to the model."""
