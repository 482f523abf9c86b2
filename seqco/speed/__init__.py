"""Speed and memory for BART. It swaps torch's functions for faster ones, and never a class of ours."""
