"""The application: commands, documents and the output table. No trainer imports any of it."""
