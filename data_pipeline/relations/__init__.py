"""Relation examples as tokens, episodes and contrastive batches."""
