"""Running a model or a trainer: processes, batches, the run folder and its log."""
