# Universal Dependencies, English Web Treebank. The words of a sentence also form its dependency tree.
name: ud_ewt
source: ud_ewt
format: conllu
fields:
  words: {type: tokens, column: form, heads: head, word_dropout: 0.25}
  chars: {type: characters, of: words, word_dropout: 0.25}
  tags: {type: tags, column: upos, of: words}
  relations: {type: tags, column: deprel, of: words}
