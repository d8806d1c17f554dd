"""Label prompt dropout: its two objectives, its model folder and its scores."""
