"""GEM-ZSL as published (Liu et al., CVPR 2021)."""
