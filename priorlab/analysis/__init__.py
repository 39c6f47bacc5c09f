"""Ablations and audits of a trained run."""
