"""Finding out where the time of training goes, and whether a loader yields what it should."""
