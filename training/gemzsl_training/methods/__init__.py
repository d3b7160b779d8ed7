"""The training methods that a recipe can select."""
