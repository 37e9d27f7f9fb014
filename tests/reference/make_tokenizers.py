"""Records ids and offsets of small tokenizers of every kind, in tests/data/tokenizers.json. Needs transformers."""

import base64
import functools
import json
import random
import tempfile
from pathlib import Path
from typing import Any

import tokenizers
import transformers
from character_map import character_map
from make_unicode_tables import ROOT
from make_wordpiece import VOCABULARY, added

Row = list[list[int]]  # Ids, type ids, text ids, and the begin and end of each token.

CORPUS = "The half step isn't the whole step, they'll say: 1024 steps, aaaa aaa  cafe café 中文 中文 한 fi ss 😀😀"
TEXTS = [
    "",
    " \t\r\n",
    "The halfsteps aren't  whole,   they'LL say: 10245 \n\n step ",
    " Café cafe\u0301 ﬁ ½ İß ``aaaaaaa'' \ufdfa",
    "\u200b\u200bca\u200bfe\r\nthe\x00step\u00a0\u3000▁a▁▁",
    "中文☃☃a😀 \u1112\u1161\u11ab한 ©\u200d©\u0301 \u0915\u094d\u0915 \u0600e\u0301",
    "a <mask> b<mask><s>  </s>step <Tag>s",
    "zed zeds (zed) ézed HALF STEP half step a  <x>  b<x><x>",
]
PARTS = [
    *"aaessTÉéİßﬁ½19中文한¿!'_▁©😀☃\t\r\n\x00\u00a0\u0301\u0323\u200b\u200d\u0600\u0915\u094d\u1112\u1161",
    *[" "] * 8,
    *["the", "step", "'s", "'ll", "``", "zed", "half step", "<x>", "<Tag>", "<mask>", "</s>", "[SEP]"],
]
# Longer, shorter and empty replacements, of single characters and of clusters.
RULES = {"ﬁ": "fi", "½": "1/2", "e\u0301": "é", "\u200b": "", "\r": " ", "\u00a0": " ", "©": "(c)", "\u0301": "'"}
LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
MAX_LENGTH, WINDOW, OVERLAP = 15, 24, 3


def bpe() -> dict[str, Any]:
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokenizer.train_from_iterator([CORPUS], 330, min_frequency=1, special_tokens=specials, show_progress=False)
    model: dict[str, Any] = json.loads(tokenizer.to_str())["model"]
    return model


def unigram() -> dict[str, Any]:
    """Whole scores, so that spellings tie."""
    generator = random.Random(25)
    words = ["▁" + word for word in CORPUS.split()]
    pieces = sorted({word[i : i + n] for word in words for i in range(len(word)) for n in (1, 2, 4)} | set('"()/'))
    specials = [[token, 0.0] for token in ("<s>", "<pad>", "</s>", "<unk>")]
    return {"type": "Unigram", "unk_id": 3, "vocab": specials + [[p, -1.0 * generator.randint(2, 6)] for p in pieces]}


@functools.cache
def models() -> dict[str, dict[str, Any]]:
    wordpiece = tokenizers.models.WordPiece({token: i for i, token in enumerate(VOCABULARY)}, unk_token="[UNK]")
    return {
        "BPE": bpe(),
        "Unigram": unigram(),
        "WordPiece": json.loads(tokenizers.Tokenizer(wordpiece).to_str())["model"],
    }


def stage(name: str, **settings: Any) -> dict[str, Any]:
    return {"type": name, **settings}


def cases() -> dict[str, dict[str, Any]]:
    """The JSON files of each folder. Its tokenizer.json holds only what it changes in the model of that type."""
    table = stage("Precompiled", precompiled_charsmap=base64.b64encode(character_map(RULES)).decode())
    extra = [
        added("<Tag>", special=True),
        added("half step", normalized=True),
        added("zed", normalized=True, single_word=True),
        added("<x>", lstrip=True, rstrip=True),
    ]

    def folder(model: dict[str, Any], family: str | None, config: dict[str, Any], **stages: Any) -> dict[str, Any]:
        tokens = [{"id": i, **token} for i, token in enumerate(extra, len((models()[model["type"]] | model)["vocab"]))]
        return {
            "tokenizer.json": {"version": "1.0", "added_tokens": tokens, "model": model, **stages},
            "config.json": {"model_type": family or "bert"},
            "tokenizer_config.json": config if family else {"tokenizer_class": "PreTrainedTokenizerFast"},
        }

    def byte_level(prefix: bool, split: bool = True) -> dict[str, Any]:
        return stage("ByteLevel", add_prefix_space=prefix, trim_offsets=True, use_regex=split)

    def metaspace(scheme: str, split: bool = True) -> dict[str, Any]:
        return stage("Metaspace", replacement="▁", prepend_scheme=scheme, split=split)

    def steps(*normalizers: dict[str, Any]) -> dict[str, Any]:
        return stage("Sequence", normalizers=normalizers)

    strip_right = stage("Strip", strip_left=False, strip_right=True)
    join_spaces = stage("Replace", pattern={"Regex": " {2,}"}, content="▁")
    drop_s = stage("Replace", pattern={"String": "ss"}, content="")
    with_bytes = [*models()["BPE"]["vocab"], "▁", *(f"<0x{byte:02X}>" for byte in range(256))]
    start = tokenizers.Tokenizer(tokenizers.models.BPE())
    start.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", [("<s>", 0)])
    with_start = json.loads(start.to_str())["post_processor"]
    llama_3_words = stage("Split", pattern={"Regex": LLAMA_3_WORDS}, behavior="Isolated", invert=False)

    def cuts(*pretokenizers: dict[str, Any]) -> dict[str, Any]:
        return stage("Sequence", pretokenizers=pretokenizers)

    return {
        "MPNet": folder(stage("WordPiece"), "mpnet", {"do_lower_case": True}),
        "form C, and single digits": folder(
            stage("BPE"),
            None,
            {},
            normalizer=stage("NFC"),
            pre_tokenizer=cuts(stage("Digits", individual_digits=True), byte_level(False)),
        ),
        "runs of digits": folder(
            stage("BPE"), None, {}, pre_tokenizer=cuts(stage("Digits", individual_digits=False), byte_level(True))
        ),
        "Llama 2": folder(
            stage("BPE", byte_fallback=True, vocab={token: i for i, token in enumerate(with_bytes)}),
            None,
            {},
            normalizer=steps(stage("Prepend", prepend="▁"), stage("Replace", pattern={"String": " "}, content="▁")),
            post_processor=with_start,
        ),
        "Llama 3": folder(
            stage("BPE", ignore_merges=True),
            None,
            {},
            pre_tokenizer=cuts(llama_3_words, byte_level(False, split=False)),
            post_processor=stage("Sequence", processors=[byte_level(True), with_start]),
        ),
        "BERT": folder(stage("WordPiece"), "bert", {"do_lower_case": True}),
        "RoBERTa": folder(
            stage("BPE"), "roberta", {"mask_token": added("<mask>", lstrip=True) | {"__type": "AddedToken"}}
        ),
        "RoBERTa with a prefix space": folder(stage("BPE"), "roberta", {"add_prefix_space": True}),
        "RoBERTa without trimming": folder(stage("BPE"), "roberta", {"trim_offsets": False}),
        "XLM-R": folder(stage("Unigram"), "xlm-roberta", {}, normalizer=steps(table, join_spaces)),
        "XLM-R without a prefix space": folder(stage("Unigram"), "xlm-roberta", {"add_prefix_space": False}),
        "XLNet": folder(stage("Unigram"), "xlnet", {"unk_id": 3, "do_lower_case": True}, normalizer=table),
        "bytes in one word": folder(
            stage("BPE"), None, {}, pre_tokenizer=byte_level(True, split=False), post_processor=byte_level(True)
        ),
        "BPE on characters": folder(
            stage("BPE", unk_token="<unk>", fuse_unk=True, ignore_merges=True),
            None,
            {},
            normalizer=steps(stage("NFD"), stage("Lowercase"), drop_s),
            pre_tokenizer=stage("WhitespaceSplit"),
        ),
        "a marker only at the start": folder(
            stage("Unigram"),
            None,
            {},
            normalizer=steps(table, strip_right, join_spaces),
            pre_tokenizer=metaspace("first"),
        ),
        "pieces in one word": folder(
            stage("Unigram"),
            None,
            {},
            normalizer=stage("Strip", strip_left=True, strip_right=False),
            pre_tokenizer=metaspace("always", split=False),
        ),
    }


def write_folders(root: Path) -> dict[str, Path]:
    for name, files in cases().items():
        (root / name).mkdir()
        file = files["tokenizer.json"]
        file["model"] = models()[file["model"]["type"]] | file["model"]
        for file_name, content in files.items():
            (root / name / file_name).write_text(json.dumps(content), encoding="utf-8")
    return {name: root / name for name in cases()}


def load(folder: Path) -> tokenizers.Tokenizer:
    return transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer


def row_of(encoding: tokenizers.Encoding, type_ids: list[int]) -> Row:
    text_ids = [-1 if text is None else text for text in encoding.sequence_ids]
    return [encoding.ids, type_ids, text_ids, [bound for span in encoding.offsets for bound in span]]


def rows(
    tokenizer: tokenizers.Tokenizer,
    texts: list[str],
    seconds: list[str] | None = None,
    max_length: int = 0,
    overlap: int | None = None,
) -> list[Row]:
    """One row for each text or pair, or with an overlap for each window."""
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if max_length:
        strategy = "longest_first" if overlap is None else "only_second"
        tokenizer.enable_truncation(max_length, stride=overlap or 0, strategy=strategy)
    encodings = tokenizer.encode_batch(list(zip(texts, seconds, strict=True)) if seconds else texts)
    if overlap is None:
        return [row_of(e, e.type_ids) for e in encodings]
    result = []
    for first in encodings:
        # After the first window the library forgets the template's type ids, and gives XLM-R one that it lacks.
        type_of = {text: type_id for text, type_id in zip(first.sequence_ids, first.type_ids, strict=True) if text == 1}
        for e in (first, *first.overflowing):
            result.append(row_of(e, list(map(type_of.get, e.sequence_ids, e.type_ids))))
    return result


def digest(all_rows: list[Row]) -> int:
    """FNV-1a, a number at a time."""
    result = 0x811C9DC5
    for number in (number for row in all_rows for numbers in row for number in numbers):
        result = (result ^ number) * 0x01000193 % 2**32
    return result


def reference() -> str:
    generator = random.Random(25)
    noise = ["".join(generator.choices(PARTS, k=generator.randint(0, 16))) for _ in range(150)]
    with tempfile.TemporaryDirectory() as root:
        loaded = {name: load(folder) for name, folder in write_folders(Path(root)).items()}
    results = {
        name: {
            "files": cases()[name],
            "size": tokenizer.get_vocab_size(),
            "rows": rows(tokenizer, TEXTS),
            "noise": digest(rows(tokenizer, noise)),
            "pairs": digest(rows(tokenizer, noise, noise[::-1], MAX_LENGTH)),
            "windows": digest(rows(tokenizer, ["the step?"] * len(TEXTS), TEXTS, WINDOW, OVERLAP)),
        }
        for name, tokenizer in loaded.items()
    }
    content = {
        "made_with": f"transformers {transformers.__version__}, tokenizers {tokenizers.__version__}",
        "models": models(),
        "texts": TEXTS,
        "noise": noise,
        "cases": results,
    }
    return json.dumps(content, separators=(",", ":")).replace('{"files"', '\n{"files"') + "\n"


if __name__ == "__main__":
    (ROOT / "tests/data/tokenizers.json").write_text(reference(), encoding="utf-8")
