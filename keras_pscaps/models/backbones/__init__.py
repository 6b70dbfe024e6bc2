"""The networks that turn pixels into a feature map."""
