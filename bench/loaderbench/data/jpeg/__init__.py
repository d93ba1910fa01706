"""A decoder for one box of a baseline JPEG, with the very pixels of libjpeg. tiles.py says how it works."""
