"""Speed and memory for BART, applied from outside the lesson."""
