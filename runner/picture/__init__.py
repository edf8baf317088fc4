"""Pictures of a graph. A diagram says what to show, and each writer how."""
