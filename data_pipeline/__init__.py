"""Files to records to token batches."""
