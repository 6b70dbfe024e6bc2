"""Video files, cameras and streams: reading them, writing them, and picking photos from them."""
