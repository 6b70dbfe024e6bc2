"""Maps of where a model looks, as arrays, and their scores."""
