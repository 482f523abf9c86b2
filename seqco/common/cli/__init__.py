"""The commands: their flags, their errors and what they write."""
