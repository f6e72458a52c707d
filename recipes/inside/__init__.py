"""Programs that run in the image, from the scratch copy of the checkout."""
