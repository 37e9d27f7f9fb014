"""Records how Hugging Face's WordPiece tokenizer behaves, in tests/data/wordpiece.json. Needs transformers."""

import json
import random
import string
import tempfile
from pathlib import Path
from typing import Any

import tokenizers
import transformers
from make_unicode_tables import CHARACTERS, ROOT, words_of
from tokenizers import normalizers

SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
LETTERS = string.ascii_lowercase + "TC019éßσςοδиǆ\u1112\u1161\u11ab한\u304b\u304c"
WORDS = "the The half ##step step ##ping cafe café Café un ##able ##believ 中 文 ##文 ¿ ! , . [ ] < > $ _ — 😀"
VOCABULARY = [*SPECIALS, *LETTERS, *("##" + c for c in LETTERS), *WORDS.split()]
TEXTS = [
    "",
    " \t\r\n",
    "The halfstepping, unbelievable!",
    "Café CAFÉ cafe\u0301 ca\u200bfe ca\x00fe ca\ufffdfe",
    "¿中文the—$9_0 😀 a😀",
    "ΟΔΟΣ οδος İi Straße Ǆ Йи 한 \u304c",
    "a\u00a0b\u2028c\u0085d\x0be\u3000f",
    "a" * 100 + " " + "é" * 101,
    "[CLS]a[MASK] [mask] [ SEP] [SEP][UNK]",
    "<Tag> <tag> a<Tag>b <Tag>s",
    "Half Step HALF STEPS half  step halfstep",
    "zed zeds _zed (zed) ézed 9zed",
    "a <x>  b<x><x> <X>",
]


def digests(lowercase: bool) -> dict[str, int]:
    """For each plane that has letters, FNV-1a of the words that "a", a character and "b" become."""
    normalize = normalizers.BertNormalizer(lowercase=lowercase).normalize_str
    result = {}
    for plane in (0, 1, 2, 14):
        digest = 0x811C9DC5
        for c in CHARACTERS:
            if ord(c) >> 16 == plane:
                for byte in "".join(word + " " for word in words_of(normalize(f"a{c}b"))).encode():
                    digest = (digest ^ byte) * 0x01000193 % 2**32
        result[str(plane)] = digest
    return result


def added(content: str, **flags: bool) -> dict[str, Any]:
    off = dict.fromkeys(["special", "normalized", "single_word", "lstrip", "rstrip"], False)
    return {"content": content, **off, **flags}


def folders() -> dict[str, dict[str, Any]]:
    """The JSON files of each case. Every folder also gets vocab.txt, and tokenizer.json gets the vocabulary."""
    end = len(VOCABULARY)
    extra = [
        added("<Tag>", special=True),
        added("<Tag>s"),
        added("Half Step", normalized=True),
        added("zed", normalized=True, single_word=True),
        added("<x>", lstrip=True, rstrip=True),
    ]
    listed = dict(enumerate(added(token, special=True) for token in SPECIALS)) | dict(enumerate(extra, end))

    def special(token: str, type_id: int) -> dict[str, Any]:
        return {"SpecialToken": {"id": token, "type_id": type_id}}

    single = [{"Sequence": {"id": "A", "type_id": 1}}, special("[SEP]", 1), special("[CLS]", 2)]
    cased_file = {
        "version": "1.0",
        "added_tokens": [{"id": i, **token} for i, token in listed.items()],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": False,
            "handle_chinese_chars": False,
            "strip_accents": None,
            "lowercase": False,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": {
                token: {"id": token, "ids": [SPECIALS.index(token)], "tokens": [token]} for token in ("[CLS]", "[SEP]")
            },
        },
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 12,
        },
    }
    config = "tokenizer_config.json"
    cases: dict[str, dict[str, Any]] = {
        "uncased": {},
        "cased": {config: {"do_lower_case": False}},
        "uncased with accents": {config: {"strip_accents": False, "tokenize_chinese_chars": False}},
        "cased without accents": {config: {"do_lower_case": False, "strip_accents": True}},
        "added_tokens_decoder": {config: {"added_tokens_decoder": listed}},
        "older side files": {
            "added_tokens.json": {"Half Step": end, "<Tag>": end + 1},
            "special_tokens_map.json": {"mask_token": added("<Tag>"), "sep_token": "<x>"},
        },
        "BERT's class overrides tokenizer.json": {"tokenizer.json": cased_file},
        "tokenizer.json as it is": {
            "tokenizer.json": cased_file,
            config: {"tokenizer_class": "PreTrainedTokenizerFast"},
        },
    }
    # The vocabulary has capitals, so unlike transformers we would not lower-case unless told to.
    for files in cases.values():
        files[config] = {"do_lower_case": True} | files.get(config, {})
    return {name: {"config.json": {"model_type": "bert"}, **files} for name, files in cases.items()}


def write_folder(folder: Path, files: dict[str, Any]) -> None:
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n", encoding="utf-8")
    for name, original in files.items():
        content = original
        if name == "tokenizer.json":
            vocabulary = {token: i for i, token in enumerate(VOCABULARY)}
            content = original | {"model": original["model"] | {"vocab": vocabulary}}
        (folder / name).write_text(json.dumps(content), encoding="utf-8")


def reference() -> str:
    generator = random.Random(24)
    parts = [*"abTÉéΣİ中文한¿!_ \u0301\u200b\t", " ", " ", "the", "zed", "<x>", "<Tag>", "[SEP]", "half step"]
    texts = TEXTS + ["".join(generator.choices(parts, k=10)) for _ in range(20)]
    cases = []
    for name, files in folders().items():
        with tempfile.TemporaryDirectory() as folder:
            write_folder(Path(folder), files)
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        encoded = tokenizer(texts, return_token_type_ids=True)
        cases.append(
            {
                "name": name,
                "files": files,
                "size": len(tokenizer),
                "ids": encoded["input_ids"],
                "type_ids_of_text_2": encoded["token_type_ids"][2],
            }
        )
    content = {
        "made_with": f"transformers {transformers.__version__}, tokenizers {tokenizers.__version__}",
        "vocabulary": VOCABULARY,
        "texts": texts,
        "digests": {"cased": digests(lowercase=False), "uncased": digests(lowercase=True)},
        "cases": cases,
    }
    return json.dumps(content, separators=(",", ":")).replace('{"name"', '\n{"name"') + "\n"


if __name__ == "__main__":
    (ROOT / "tests/data/wordpiece.json").write_text(reference(), encoding="utf-8")
