# XLM-R differs from RoBERTa only in its tokenizer.
like: roberta
architecture: XLMRoberta
tokenizer: XLMRobertaTokenizer
