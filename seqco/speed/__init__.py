"""Speed and memory for BART. It replaces torch's functions and modules, and never ours."""
