"""Texts in; questions, quizzes or summaries out."""
