"""A module for each family of transforms, with its readers, stages and kernels. All that lie here are imported."""
