"""From raw text and a knowledge graph to shards, and from shards to pairs."""
