"""Configs, data, training and tasks. Private; use `import treadle`."""
