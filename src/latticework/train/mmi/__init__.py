"""Training a hybrid."""
