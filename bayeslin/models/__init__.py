"""One short generative program per model, with its exact solution beside it."""
