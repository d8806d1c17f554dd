"""Finding relations among all the pairs of a text, most of which have none."""
