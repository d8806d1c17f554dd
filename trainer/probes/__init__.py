"""`classify`: linear probes on frozen models, combined by cross-validation."""
