"""The default method: GEM-ZSL on a frozen backbone."""
