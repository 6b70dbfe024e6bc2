"""From a window model's maps to the objects in a photo of any size."""
