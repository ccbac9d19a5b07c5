"""Pictures, reports and the explorer. They draw results, and hold no model logic."""
