"""Image discovery, decoding, preprocessing, encoding and heatmap rendering."""
