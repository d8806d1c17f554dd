"""Relations from raw documents: the Python class, and the commands on top of it."""
