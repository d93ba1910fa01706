"""The user's own model, data set and loader, named by import path."""
