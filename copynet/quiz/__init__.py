"""A quiz from a document: choosing what to ask about, and keeping the surest questions."""
