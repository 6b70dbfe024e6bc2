"""Export for serving: a SavedModel or a LiteRT file."""
