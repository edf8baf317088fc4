"""Logging to MLflow. The training process writes a journal, and a helper process delivers it."""
