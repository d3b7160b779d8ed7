"""Reading a paragraph or a loose phrase as traits of a model's vocabulary."""
