"""One search for any causal graph: a decoder that steps, and what chooses its tokens."""
