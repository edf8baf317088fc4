# French spelling to sounds, from SIGMORPHON 2020: a word, a tab, and its sounds with spaces between.
name: g2p_fre
source: g2p_fre
format: tsv
header: false
fields:
  source: {type: characters, column: 1, split: jamo}  # for a Korean file given as data.train=
  target: {type: sequence, column: 2}
