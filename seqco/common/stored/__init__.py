"""What a run keeps on disk: its settings, its checkpoints and the fingerprints of its data."""
