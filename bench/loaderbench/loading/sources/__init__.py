"""The kinds of dataset whose storage the loader reads directly."""
