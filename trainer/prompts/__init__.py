"""LM-BFF: its model, its objective and its two searches."""
