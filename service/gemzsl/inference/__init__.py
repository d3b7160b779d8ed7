"""Running the graphs: runtimes, batching, scoring, explanations and heatmaps."""
