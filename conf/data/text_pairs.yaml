# Your own pairs of texts that belong together, such as questions and their answers: data.train=FILE data.text=[A,B].
name: text_pairs
fields:
  first: {type: text}
  second: {type: text}
