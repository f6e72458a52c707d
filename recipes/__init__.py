"""Runs icefall's own recipes in an image, on small made-up corpora: `make recipes`."""
