#!/usr/bin/env bash
# usage: bench/accuracy/contest.sh DATA FOLDER [PART...]
# Folds, tagging, embeddings and SQuAD 2.0 on public data, each beside its usual Python tools. The runs stay in FOLDER.
# Needs torch, transformers, sentence-transformers, scikit-learn, seqeval and pandas in $PYTHON. $PEER_FLAGS may be --bf16.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
data=$(realpath "${1:?the folder that holds the data sets}")
programs=$(realpath "${PROGRAMS:-$here/../../build/examples}")
mkdir -p "${2:?a folder to work in}"
cd "$2"
shift 2
[[ $# -gt 0 ]] || set -- folds published_tagger tagger torch_tagger embedder torch_embedder squad2 speed
read -ra peer_flags <<< "${PEER_FLAGS:-}"

python() { "${PYTHON:-python3}" "$here/$1.py" "${@:2}"; }
# ours PROGRAM NAME FLAG...
ours() { "$programs/$1" --output "$2" --overwrite "${@:3}" | tee "$2.json"; }

[[ -f sample_submission.csv ]] || python contest_files "$data" .
wnut=(--train "$data/wnut17/train.conll" --valid "$data/wnut17/dev.conll")
distilbert=distilbert/distilbert-base-uncased
minilm=sentence-transformers/all-MiniLM-L6-v2

for part in "$@"; do
  echo "$part"
  case $part in
    folds)
      ours classify_text toxic --model sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2 --epochs 1 \
        --train "$data/toxic-multilingual/train.csv" --folds 3 --group-column lang --predict test.csv --submission sample_submission.csv
      python same_metrics toxic.json
      ;;
    published_tagger)
      ours tag_tokens published --model dslim/bert-base-NER --precision fp32 --predict "$data/wnut17/test.conll"
      python torch_tags dslim/bert-base-NER --valid "$data/wnut17/test.conll" --ours published/predictions.jsonl
      ;;
    tagger)
      ours tag_tokens tagger --model $distilbert "${wnut[@]}"
      python same_metrics tagger.json
      python torch_tags tagger "${wnut[@]:2}" --ours tagger/valid_predictions.jsonl
      ;;
    torch_tagger) python torch_tags $distilbert "${wnut[@]}" "${peer_flags[@]}" ;;
    embedder)
      "$programs/embed_texts" --valid queries.csv
      ours embed_texts embedder --train pairs.csv --valid queries.csv
      ours embed_texts embedded --model embedder --precision fp32 --predict "$data/sst2/dev.csv"
      python torch_embeddings embedder --predict "$data/sst2/dev.csv" --ours embedded/embeddings.npy
      ;;
    torch_embedder) python torch_embeddings $minilm --train pairs.csv --valid queries.csv "${peer_flags[@]}" ;;
    squad2)
      # It starts from a reader of SQuAD 1.1. On so few questions, a new one learns only never to answer.
      ours answer_questions reader --model distilbert/distilbert-base-cased-distilled-squad --max-steps 40 \
        --train squad2-train.json --valid squad2-valid.json --predict squad2-valid.json
      python same_metrics reader.json --questions squad2-valid.json
      ;;
    speed)
      "$programs/tag_tokens" --model $distilbert "${wnut[@]::2}" --max-steps 20 --no-save
      python torch_tags $distilbert "${wnut[@]::2}" --steps 20 "${peer_flags[@]}"
      "$programs/embed_texts" --train pairs.csv --max-steps 12 --no-save
      python torch_embeddings $minilm --train pairs.csv --steps 12 "${peer_flags[@]}"
      time ours embed_texts embedded --predict "$data/sst2/train.csv"
      python torch_embeddings $minilm --predict "$data/sst2/train.csv" "${peer_flags[@]}"
      ;;
    *) echo "error: there is no part '$part'" >&2 && exit 2 ;;
  esac
done
