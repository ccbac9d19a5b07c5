"""The market as a Mesa model, with firms, a regulator and user segments as its agents."""
