# A classifier for any labelled texts, with nothing to choose.
method: classify
model: FacebookAI/roberta-large
embedder: sentence-transformers/all-mpnet-base-v2
