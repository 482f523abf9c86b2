"""Texts in, and questions or summaries out."""
