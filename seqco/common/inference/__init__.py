"""Running a model of either paper over texts."""
