"""The class registry: seen and registered classes, example images and class lists."""
