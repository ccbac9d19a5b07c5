"""How regulators and firms decide: the built-in rules and strategies, and their interface."""
