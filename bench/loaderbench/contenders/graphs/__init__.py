"""Loaders of ids and of sampled neighbourhoods. A batch is `(seeds, what the loader gave)`."""
