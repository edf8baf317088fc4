"""From files to compact arrays, and from predictions back to files."""
