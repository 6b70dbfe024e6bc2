"""One module a format. Each has a `read` that returns `ImageData`."""
