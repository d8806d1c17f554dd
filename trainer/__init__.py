"""Token batches to models. Nothing here knows of Ray."""
