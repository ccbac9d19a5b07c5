"""Questions that take many runs or many cases."""
