"""People's files, as examples."""
