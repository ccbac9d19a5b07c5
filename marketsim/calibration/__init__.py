"""Technologies from data: a scaling law fitted to training runs, or a spectrum from features."""
