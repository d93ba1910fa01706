"""Finding out where the time of training goes."""
