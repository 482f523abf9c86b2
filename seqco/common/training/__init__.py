"""What both trainers call: batches, the run folder and its log."""
