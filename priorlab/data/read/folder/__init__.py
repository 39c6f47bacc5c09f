"""A folder of Markdown, reStructuredText and plain text, as chunks."""
