import treadle


class FastText(treadle.Reader, name="released_fasttext"):
    def read(self, path):
        for number, line in enumerate(self.text(path).split("\n"), 1):
            label, _, text = line.partition(" ")
            if label.startswith("__label__"):
                yield number, {"label": label.removeprefix("__label__"), "text": text}
            elif line.strip():
                self.skip(number, "it has no label")
