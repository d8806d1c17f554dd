"""Texts as prompts: templates, demonstrations and batches."""
