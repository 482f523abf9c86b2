"""The table that `generate --out` writes."""
