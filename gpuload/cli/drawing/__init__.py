"""Pictures of a batch, and of where a model looks in it."""
