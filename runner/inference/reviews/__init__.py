"""What is kept of a split's predictions for people to look at, and its plots."""
