"""PyTorch layers and losses that the training methods share."""
