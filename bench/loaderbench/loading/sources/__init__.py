"""The kinds of data set whose storage the loader reads directly."""
