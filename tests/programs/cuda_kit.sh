#!/usr/bin/env bash
# usage: cuda_kit.sh BUILD [LAUNCHER...]. Packs this build's programs as the kit for a GPU machine, and rehearses it.
pack=$(realpath "$(dirname "$0")/../../bench/gpu/pack.sh")
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
build=$1
shift
launcher=("$@")
"${launcher[@]}" "$build/tests/cuda_tests" --count > "$scratch/log" || exit

# The examples' texts stand in for the public data sets.
data=$scratch/data
mkdir -p "$data"/{banking77,sst2,tokenizer-bert}
sed '1s/label/category/' examples/data/train.csv | tee "$data/banking77/train.csv" > "$data/banking77/test.csv"
cp examples/data/train.csv "$data/sst2"
cp tests/data/tiny-bert/vocab.txt "$data/tokenizer-bert"
succeeds "$pack" --build "$build" "$data" "$scratch/packed"
mv "$scratch/packed" "$scratch/moved kit"
rm -r "$data"
cd "$scratch"

rehearse() {
  ONLY='SST-2|ViT' TESTS=lamb PRECISIONS=fp16 PYTHON=no-python "${launcher[@]}" "moved kit/run.sh" --rehearse "$@" > log 2>&1
}
rehearse results smoke main steps tests peer kernels || fail "the rehearsal"
for stage in smoke main steps tests kernels; do logged "| $stage | passed |"; done
logged "| peer | skipped |"
logged "fp16: two runs gave the same weights"
grep -qE '^\| BERT-base on SST-2, batch 32 \| fp16 \| [0-9.]+ \| [0-9.]+ \|' results/summary.md || fail "the summary"

# A stage that hangs, or fails, keeps what it has written and does not stop the next.
cat > "moved kit/stages.sh" << 'END'
echo "$1 has begun"
case $1 in
  smoke) sleep 1000 ;;
  main) exit 1 ;;
esac
END
if rehearse --seconds 30 broken smoke main peer; then fail "failed stages gave the status 0"; fi
logged "| smoke | FAILED: out of time |"
logged "| main | FAILED |"
logged "| peer | passed |"
grep -q 'smoke has begun' broken/smoke.log || fail "the log of the stage that hung"
