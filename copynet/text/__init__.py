"""Raw text as the model's words and features, and back."""
