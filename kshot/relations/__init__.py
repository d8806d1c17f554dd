"""The relation pipeline: its inputs, its stages and their order."""
