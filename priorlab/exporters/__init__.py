"""The composed prior, written where it is served."""
