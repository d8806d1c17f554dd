"""From raw documents to the pairs of mentions that a model should read, and on to triples."""
