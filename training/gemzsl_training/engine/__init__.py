"""Training loops, data loaders, distributed training and the step cache."""
