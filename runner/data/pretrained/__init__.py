"""The files of pretrained models, tokenizers and word vectors."""
