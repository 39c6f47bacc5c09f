"""One prior over a whole corpus, into a score store."""
