"""The commands that both papers have, and the table that `generate` writes."""
