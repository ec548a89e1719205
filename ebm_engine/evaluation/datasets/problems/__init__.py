"""Detection and ranking of the problems in how a table matches a model, each with a proposed remedy."""
