"""The user's own model, dataset and loader, named by import path."""
