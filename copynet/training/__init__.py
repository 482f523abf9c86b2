"""What train_copynet.py needs beside its loop."""
