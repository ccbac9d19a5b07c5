"""Policy questions: paired comparisons, the Pareto frontier, and sensitivity."""
