"""ROUGE and BLEU, and how sure a difference is."""
