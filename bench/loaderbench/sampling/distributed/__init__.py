"""`distributed=True`: one order, split among the ranks."""
