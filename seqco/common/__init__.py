"""What both papers need and neither is about. Nothing here imports either of them."""
