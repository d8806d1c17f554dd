"""`kshot tune`: searching any keys of a recipe, and then running the best."""
