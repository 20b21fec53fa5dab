"""The roles as a model plays them."""
