"""Any table as batches of text cells, with one file for each format."""
