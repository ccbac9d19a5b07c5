"""A run's tables and summary, and the folders that hold them."""
