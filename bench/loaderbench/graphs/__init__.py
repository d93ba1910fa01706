"""Batches of one large graph, for PyTorch Geometric's layers."""
