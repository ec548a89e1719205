"""A table bound to a model, and the model's predictions for it."""
