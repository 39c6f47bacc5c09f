"""The composer and the stages of a pipeline."""
