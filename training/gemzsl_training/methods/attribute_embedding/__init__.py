"""Code shared by the methods that embed images in attribute space: GEM-ZSL and VSE."""
