"""Maps of where a model looks, as arrays; their scores; and pictures of them."""
