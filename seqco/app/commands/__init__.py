"""The commands that both papers have: generate, evaluate, score and compare."""
