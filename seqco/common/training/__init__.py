"""What both trainers call: their settings, their data, the run folder and its log."""
