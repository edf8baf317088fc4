# SICK sentence pairs, with an entailment label and a relatedness score from 1 to 5.
name: sick
source: sick
fields:
  premise: {type: text, column: sentence_A, lower: true, word_dropout: 0.25}
  hypothesis: {type: text, column: sentence_B, vocabulary: premise}
  label: {type: class, column: entailment_judgment}
  score: {type: number, column: relatedness_score, optional: true}
