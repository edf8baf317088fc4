"""The graph language: YAML to an immutable graph of nodes, and cuts and pictures of it."""
