"""The model card, the HTML training report and Markdown tables of metrics."""
