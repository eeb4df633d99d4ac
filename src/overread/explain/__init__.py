"""A model and tensors to maps."""
