# Trees by height: all nodes of one height in one call.
strategy: levels
