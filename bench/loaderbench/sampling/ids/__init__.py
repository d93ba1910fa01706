"""`TensorizedIds`: whole batches of ids."""
