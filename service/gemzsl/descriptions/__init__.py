"""Class descriptions: parsing, encoding and formatting, with no file or model access."""
