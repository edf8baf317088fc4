"""The training loop, its checkpoints, and everything that uses a trained model."""
