"""Run files, in and out."""
