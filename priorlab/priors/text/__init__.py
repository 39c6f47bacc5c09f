"""Priors that read a document's text: QualT5, the embedding head and the students."""
