# Your own conversations: data.train=FILE, with a list of `messages` in each row, or data.prompt=COLUMN data.answer=COLUMN.
name: chat
fields:
  chat: {type: chat, column: messages}
  answer: {type: answers, of: chat}
