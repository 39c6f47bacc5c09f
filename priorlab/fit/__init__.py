"""Fitting: the Lightning modules, their data, and `train`."""
