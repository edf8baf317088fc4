# Your own text: data.train=FILE. With data.unit=line or paragraph, each is a sequence of its own.
name: text
format: text
fields:
  chars: {type: characters, column: text}
  next_char: {type: next, of: chars}
