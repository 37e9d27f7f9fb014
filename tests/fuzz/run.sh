#!/usr/bin/env bash
# usage: tests/fuzz/run.sh [SECONDS [PARSER...]]
# Fuzzes each parser for so long, by default 600 s, under the sanitizers and with 2 GiB. Needs Clang and its runtime.
# A finding is left in build/fuzz/PARSER; once it is mended, make it a test.
set -euo pipefail
cd "$(dirname "$0")/../.."
seconds=${1:-600}
parsers=("${@:2}")
[[ ${#parsers[@]} -gt 0 ]] || parsers=(table tfrecord checkpoint safetensors tokenizer image image_config run_state sentences)
mkdir -p build/fuzz
clang++ -std=c++20 -O1 -gline-tables-only -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -Iinclude \
  tests/fuzz/parsers.cpp -lcurl -lcrypto -lisal -lz -lutf8proc -ljpeg -lpng -lwebpdemux -lwebp -lgif -lexif -o build/fuzz/parsers

for parser in "${parsers[@]}"; do
  seeds=build/fuzz/$parser/corpus
  mkdir -p "$seeds"
  case $parser in
    table)
      printf 'Title\nsep=;\ntext;label\r\n"a ""b""\nc";1\n\xe9;2\n' > "$seeds/csv"
      printf '[{"text": "a\\"", "x": {"y": NaN}},\n{"label": [1]}]' > "$seeds/list"
      printf '{"text": "a"}\n{"label": 1}\n' | tee "$seeds/lines" | gzip > "$seeds/gzip"
      printf 'text\tlabel\n"a" b\t1\n' | tee "$seeds/tsv" | iconv -t UTF-16 > "$seeds/wide"
      ;;
    sentences)
      printf -- '-DOCSTART- -X- O\n\n# id 1\nZo\xc3\xab NN B-PER\r\nb NN O\n' > "$seeds/spaces"
      printf 'n\tword\ttag\n1\ta b\tS-x\n2\t#\tO\n\t\n1\tc\tO' > "$seeds/tabs"
      printf '{"id": 1, "tokens": ["a", "b"], "ner_tags": [0, "I-x"], "text": "a, b"}\n' > "$seeds/lines"
      ;;
    tfrecord) cp tests/data/tensorflow/mixed.* "$seeds" ;;
    checkpoint) cp tests/data/tensorflow/*.index "$seeds" && head -c 75 tests/data/tensorflow/*.index > "$seeds/block" ;;
    safetensors) printf '\x36\0\0\0\0\0\0\0{"a":{"dtype":"F16","shape":[4],"data_offsets":[0,8]}}12345678' > "$seeds/one" ;;
    tokenizer) for file in tests/data/*/tokenizer.json; do tr -d ' \n' < "$file" > "$seeds/$(cksum < "$file")"; done ;;
    image) cp tests/data/images/formats/* "$seeds" ;;
    image_config)
      for model in tests/data/{images,vit}/*/config.json; do
        cat "$(dirname "$model")"/*config.json | tr -d ' \n' | sed 's/}{/,/' > "$seeds/$(cksum < "$model")"
      done
      ;;
    run_state) cp tests/data/checkpoint-v1/*/*.json "$seeds" ;;
  esac
done
export seconds
# shellcheck disable=SC2016  # The inner shell expands these.
printf '%s\n' "${parsers[@]}" | xargs -P "$(nproc)" -I {} bash -c '
  cd build/fuzz/{} && HALFSTEP_FUZZ={} ../parsers corpus -max_total_time=$seconds -rss_limit_mb=2048 -timeout=10 2> log
  status=$?
  echo "{}: $(tail -n 1 log)"
  exit $status'
