"""What a training run needs besides its loader: recipes, optimisers, precision, history and figures."""
