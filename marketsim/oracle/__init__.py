"""The loss oracle: technologies, best responses and entry thresholds. No Mesa, and no files."""
