doc: The sum of its inputs. One from the level above, such as a sentence's vector, is added to each of its rows.
inputs: [x, y]
folds: true
output: x + y
