"""Suite files, and the runner that turns one into papermill runs."""
