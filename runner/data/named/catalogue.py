"""The named sets that come as files: where each file goes under `data_root`, its origin and its hash."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Remote:
    path: str  # under data_root
    sha256: str | None  # of the unpacked content, so that a file compressed anew still passes
    url: str | None = None
    member: str | None = None  # the file's name inside the zip archive at `url`
    sample: str | None = None  # a part of the file, which is used if the whole is not there


@dataclass(frozen=True)
class Published:
    splits: dict[str, tuple[Remote, ...]]  # the first file is read, and the reader finds the others beside it
    advice: str = ""


_SST = "https://nlp.stanford.edu/sentiment/trainDevTestTrees_PTB.zip"
_EWT = "https://raw.githubusercontent.com/UniversalDependencies/UD_English-EWT/r2.16/"
_SICK = "http://alt.qcri.org/semeval2014/task1/data/uploads/"
_SNLI = "https://nlp.stanford.edu/projects/snli/snli_1.0.zip"
_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist/"
_ETT = "https://raw.githubusercontent.com/zhouhaoyi/ETDataset/main/ETT-small/ETTh1.csv"
_M4 = "https://raw.githubusercontent.com/Mcompetitions/M4-methods/master/Dataset/"
_G2P = "https://raw.githubusercontent.com/sigmorphon/2020/master/task1/data/"
_SHAKESPEARE = "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt"


def _sst(name: str, sha256: str) -> tuple[Remote]:
    return (Remote(f"sst/{name}.txt", sha256, _SST, f"{name}.txt"),)


def _ewt(name: str, sha256: str) -> tuple[Remote]:
    return (Remote(f"ud_english_ewt/en_ewt-ud-{name}.conllu", sha256, f"{_EWT}en_ewt-ud-{name}.conllu"),)


def _sick(name: str, sha256: str) -> tuple[Remote]:
    return (Remote(f"sick/SICK_{name}.txt", sha256, f"{_SICK}sick_{name}.zip", f"SICK_{name}.txt"),)


def _snli(name: str, sha256: str | None, sample: str | None = None) -> tuple[Remote]:
    return (Remote(f"snli/snli_1.0_{name}.jsonl", sha256, _SNLI, f"snli_1.0_{name}.jsonl", sample),)


def _m4(name: str, sha256: str) -> tuple[Remote]:
    return (Remote(f"m4/Hourly-{name}.csv", sha256, f"{_M4}{name.title()}/Hourly-{name}.csv"),)


def _g2p(language: str, **sha256: str) -> Published:
    parts = {"train": "train", "valid": "dev", "test": "test"}
    return Published(
        {
            split: (Remote(f"g2p/{language}_{part}.tsv", sha256[split], f"{_G2P}{part}/{language}_{part}.tsv"),)
            for split, part in parts.items()
        }
    )


def _mnist(name: str, images: str, labels: str) -> tuple[Remote, ...]:
    files = {f"{name}-images-idx3-ubyte.gz": images, f"{name}-labels-idx1-ubyte.gz": labels}
    return tuple(Remote(f"mnist/{file}", sha256, _MNIST + file) for file, sha256 in files.items())


CATALOGUE = {
    "shakespeare": Published(
        {
            "train": (
                Remote(
                    "tinyshakespeare/input.txt",
                    "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
                    _SHAKESPEARE,
                ),
            )
        }
    ),
    "sst": Published(
        {
            "train": _sst("train", "e2f3f41b0b1e6d4dddc0effe3bfc2d27ed8928079aa9a03d652311614fc5feb7"),
            "valid": _sst("dev", "0e9336aed6e4730e19f58d00a77b3f0297efdb755f7b5e598c98a05e3f97ea40"),
            "test": _sst("test", "6e54806dee95cf80cd918e7dfb3f6770f6df24bf826f289a4d1f709e1c8f6761"),
        }
    ),
    "ud_ewt": Published(
        {
            "train": _ewt("train", "3fb78e2b55482c8ee00caa653af436c88c9e5bc9a73ce26e4ae3ddc79d2b7e7b"),
            "valid": _ewt("dev", "531a54ff90d6ab12201c5a50c3e78e6ddac4de69abc4bce5d275d3cd29efe2b6"),
            "test": _ewt("test", "e266e515a0a7547657ed3d90d9ba46487d6bd251f27ad4269d4e8a427c8555cd"),
        }
    ),
    "sick": Published(
        {
            "train": _sick("train", "266cf8047149bd1d68138dd30439f3122bff30069740ac6705bb6197d9f1b48e"),
            "valid": _sick("trial", "5a88cfb62f8c6bd2a3cce0f2421ba2cb8c2be5ab4a800f6f01e2c64aafb7db56"),
            "test": _sick("test_annotated", "2b8aa806658d6fc23c6824c83776c2d4fee7556000817b5ec0f982861413b7d0"),
        }
    ),
    "snli": Published(
        {
            "train": _snli("train", None, "snli/snli_1.0_train_first1024.jsonl"),
            "valid": _snli("dev", "9c03faff70182ef086ebfeed2cffbabb5fcc6a84a8b3314decbbb5b01f07f4bf"),
            "test": _snli("test", "1147550151ca8b16ddb31d8dc0e739a670a65f7c3e64aac5951eaeff103fb220"),
        }
    ),
    "mnist": Published(
        {
            "train": _mnist(
                "train",
                "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
                "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
            ),
            "test": _mnist(
                "t10k",
                "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
                "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
            ),
        }
    ),
    "atis": Published(
        {
            "train": (Remote("atis/train.txt", "c12dc7dc6db2b7e3fc9fc98dd4f8c74a295a6612c1c6cb7575eee01864d59df8"),),
            "test": (Remote("atis/test.txt", "35ffaa2a5c87ba38daf66f7420c545dc1627bb169789b8fabcbdaface1cd6bf7"),),
        },
        "Each line holds a word, a tab and its slot tag, with a blank line between utterances. They can be made from "
        "the files in Examples/LanguageUnderstanding/ATIS of github.com/microsoft/CNTK, without BOS and EOS.",
    ),
    "g2p_fre": _g2p(
        "fre",
        train="fcc1c1c19a19381105662b412e8de1a143802da40fb401dd3cc452bc935128a6",
        valid="eb2b3fb761b02591a93981c448c6c7972da0499fd0fb1d7a0b60142463f6b355",
        test="cd75ca22c697f93e23d10898a87a86e1bc08d0d4eb318946f28e085cd1aca9a8",
    ),
    "g2p_hun": _g2p(
        "hun",
        train="e729f49b9b232848ee5bb98afeae2e236f1ec7d0e89d43cf930a9526ad1b9e1e",
        valid="a77a59974f54d218e8c8cf2d38c5db5ee33fac4767e842d3cc0b9bad42cf7032",
        test="314ebe4289c3aad2161e6bf93a684219541365d59771c98fb6fa81192482c6ce",
    ),
    "etth1": Published(
        {"train": (Remote("ett/ETTh1.csv", "f18de3ad269cef59bb07b5438d79bb3042d3be49bdeecf01c1cd6d29695ee066", _ETT),)}
    ),
    "m4_hourly": Published(
        {
            "train": _m4("train", "ea59b7783573c49077a835ab6465c7d66f1474783360f310988a9a737fbca62f"),
            "test": _m4("test", "71a57fccb15e534d973626ada4fb87febf789e9317715b7cc6dd3b5f90db6f42"),
        }
    ),
}
