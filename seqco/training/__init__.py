"""What train_seqco.py calls: setting a run up, making an update's tensors, and the collapse check."""
