"""Training, evaluation and export of gemzsl models."""
