# The Python language reference that ships with Python, so nothing is downloaded.
name: pydoc
source: pydoc
format: text
fields:
  chars: {type: characters, column: text}
  next_char: {type: next, of: chars}
