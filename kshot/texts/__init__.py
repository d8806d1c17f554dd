"""The two text pipelines, LM-BFF and `classify`, and using the models that they save."""
