# Shuffled examples, padded to rectangles.
strategy: padded
