"""What train_copynet.py calls: setting a run up, and making an update's tensors."""
