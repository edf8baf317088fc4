# Tiny Shakespeare. The last tenth is the validation split.
name: shakespeare
source: shakespeare
format: text
fields:
  chars: {type: characters, column: text}
  next_char: {type: next, of: chars}
