doc: "`max(x, 0)`."
output: relu(x)
