"""Reader and validation of custom datasets: a class table and image directories."""
