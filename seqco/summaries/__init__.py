"""Texts in, summaries out."""
