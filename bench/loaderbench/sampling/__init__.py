"""Order, epochs and saved state, for the image, id and graph loaders alike."""
