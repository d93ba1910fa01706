"""Finding out where the time of training goes, and whether a loader feeds what it should."""
