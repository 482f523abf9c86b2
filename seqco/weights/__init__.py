"""Pretrained BARTs in and out: the hub, their folders and their tokenizer."""
