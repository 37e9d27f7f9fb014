"""Records how Hugging Face's WordPiece tokenizer behaves. Needs transformers.

Writes tests/data/wordpiece.json, which the tests compare with, and
include/halfstep/text/unicode_tables.hpp, which holds that tokenizer's character classes.
"""

import json
import random
import string
import tempfile
import textwrap
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import tokenizers
import transformers
from tokenizers import normalizers, pre_tokenizers

ROOT = Path(__file__).resolve().parents[2]
CHARACTERS = [chr(c) for c in range(0x110000) if not 0xD800 <= c < 0xE000]
# Capitals that are newer than Unicode 13, the edition of the oldest utf8proc in common use.
RECENT_CAPITALS = [
    (0x1C89, 0x1C89),
    (0x2C2F, 0x2C2F),
    (0xA7C0, 0xA7DC),
    (0x10570, 0x10595),
    (0x10D50, 0x10D65),
    (0x16EA0, 0x16EB8),
]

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


def normalizer(**steps: bool) -> Callable[[str], str]:
    off = dict.fromkeys(["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"], False)
    result: Callable[[str], str] = normalizers.BertNormalizer(**(off | steps)).normalize_str
    return result


def words_of(text: str) -> list[str]:
    return [word for word, _ in pre_tokenizers.BertPreTokenizer().pre_tokenize_str(text)]


def bounds(belongs: Callable[[str], bool]) -> list[int]:
    members = {ord(c) for c in CHARACTERS if belongs(c)}
    return sorted(members ^ {c + 1 for c in members})


def table(name: str, comment: str, values: Iterable[int]) -> str:
    numbers = ", ".join(f"0x{value:X}" for value in values)
    body = textwrap.fill(numbers, 118, initial_indent="    ", subsequent_indent="    ")
    return f"/// {comment}\ninline constexpr char32_t {name}[] = {{\n{body}}};\n"


def unicode_tables() -> str:
    nfd = normalizers.NFD().normalize_str
    clean = normalizer(clean_text=True)
    isolate = normalizer(handle_chinese_chars=True)
    strip = normalizer(strip_accents=True)
    lower = normalizer(lowercase=True)

    def combines(c: str) -> bool:
        # U+0334 has the lowest combining class and U+0345 the highest.
        return nfd(c) == c and any(nfd(s) != s for s in (c + "\u0334", "\u0345" + c))

    classes: list[tuple[str, str, Callable[[str], bool]]] = [
        ("spaces", "They separate words.", lambda c: not words_of(c)),
        ("controls", "Cleaning drops them.", lambda c: not clean(c)),
        ("punctuation", "Each is a word.", lambda c: len(words_of(f"a{c}a")) == 3),
        ("ideographs", "They get a space on each side.", lambda c: isolate(c) != c),
        ("accents", "Stripping drops them.", lambda c: not strip(c)),
        ("decomposable", "Form D replaces them.", lambda c: nfd(c) != c),
        ("combining", "Form D sorts them.", combines),
    ]
    capitals = [c for a, b in RECENT_CAPITALS for c in range(a, b + 1) if lower(chr(c)) != chr(c)]
    tables = [table(name, comment, bounds(belongs)) for name, comment, belongs in classes]
    tables.append(table("recent_capitals", "Not ranges: letters that utf8proc may not know yet.", capitals))
    tables.append(table("recent_lowercase", "Their lower case.", (ord(lower(chr(c))) for c in capitals)))
    return (
        "#pragma once\n\n"
        f"// Written by tests/reference/make_wordpiece.py from the behaviour of tokenizers {tokenizers.__version__}.\n"
        "// A table gives the first code point of each range and the one after its last.\n\n"
        "namespace halfstep::detail::unicode {\n\n"
        "// clang-format off\n// NOLINTBEGIN(*-avoid-c-arrays)\n"
        + "\n".join(tables)
        + "// NOLINTEND(*-avoid-c-arrays)\n// clang-format on\n\n}  // namespace halfstep::detail::unicode\n"
    )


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
    (ROOT / "include/halfstep/text/unicode_tables.hpp").write_text(unicode_tables(), encoding="utf-8")
    (ROOT / "tests/data/wordpiece.json").write_text(reference(), encoding="utf-8")
