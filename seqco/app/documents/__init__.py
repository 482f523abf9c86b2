"""A PDF, a web page, a Word file or the like, as the text that a person would read in it."""
