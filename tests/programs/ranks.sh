#!/usr/bin/env bash
# usage: ranks.sh CLASSIFY_TEXT ANSWER_QUESTIONS CLASSIFY_IMAGES REPLICAS TAG_TOKENS EMBED_TEXTS.
# Under mpirun, each gives what it gives alone.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/programs/questions.sh
source "$(dirname "$0")/questions.sh"
# shellcheck source=tests/programs/sentences.sh
source "$project/tests/programs/sentences.sh"

# usage: agrees RANKS FIELD... -- COMMAND. The fields and the predictions' labels are those of one process.
agrees() {
  local ranks=$1 names=() expected=() loss
  while shift && [[ $1 != -- ]]; do names+=("$1"); done
  shift
  rm -rf "$scratch"/{alone,together}
  succeeds "$@" --precision fp32 --output "$scratch/alone"
  loss=$(field train_loss)
  for name in "${names[@]}"; do expected+=("$(field "$name")"); done
  succeeds mpirun -n "$ranks" "$@" --precision fp32 --output "$scratch/together"
  [[ $(wc -l < "$scratch/out") == 1 && $(field ranks) == "$ranks" && $(grep -c 'Training on' "$scratch/log") == 1 ]] ||
    fail "not one voice for $ranks ranks"
  for i in "${!names[@]}"; do holds "$(field "${names[i]}") == ${expected[i]}"; done
  # Each step's sums round otherwise, in about a thousand places along a value's way.
  holds "($(field train_loss) / $loss - 1) ^ 2 <= ($(field steps) * 1000 * 2 ^ -24) ^ 2"
  cmp <(cut -d, -f1,2 "$scratch/alone/predictions.csv") <(cut -d, -f1,2 "$scratch/together/predictions.csv")
}

text=("$1" --model tests/data/tiny-bert --train examples/data/train.csv --valid examples/data/valid.csv)
agrees 3 accuracy auc steps valid_examples -- "${text[@]}" --predict examples/data/valid.csv --epochs 1 --batch 17 --optimizer sgd --shard
logged "3 ranks share each batch of 17"

# So many rows take the ranks several turns, of which the last is short.
awk 'BEGIN { print "text,label"; for (i = 0; i < 801; ++i) printf "%c %c,%d\n", 97 + i % 26, 97 + i % 23, i % 3 }' > rows.csv
succeeds "$1" --model tests/data/tiny-bert --train rows.csv --max-steps 1 --output three
turns=("$1" --model three --valid rows.csv --predict rows.csv --batch 2)
succeeds "${turns[@]}" --output turns-alone
auc=$(field auc)
succeeds mpirun -n 3 "${turns[@]}" --output turns-together
holds "$(field auc) == $auc"
cmp turns-{alone,together}/predictions.jsonl

# The shards come together in the saved model.
succeeds mpirun -n 2 "${text[@]}" --max-steps 4 --lora 2 --output "$scratch/whole"
succeeds mpirun -n 2 "${text[@]}" --max-steps 4 --lora 2 --output "$scratch/sharded" --shard
cmp "$scratch"/{whole,sharded}/model.safetensors
cmp "$scratch"/{whole,sharded}/adapter/adapter_model.safetensors

integers=("$1" --from-scratch --train examples/data/train.csv --max-steps 3 --precision int8 --freeze '*embeddings*')
succeeds mpirun -n 2 "${integers[@]}" --output integers
succeeds mpirun -n 2 "${integers[@]}" --output sharded-integers --shard
cmp {,sharded-}integers/model.safetensors

succeeds mpirun -n 4 "${text[@]}" --max-steps 2 --batch 3 --lr 0.001 --scale-with-ranks sqrt --bf16-gradients
logged "The batch is 12 over all ranks, and the learning rate 0.002"

# A rank leaves Open MPI's default of one core, and keeps a binding that was asked for. Release 5 sets other variables.
threads_of() { succeeds "$@" "${text[@]}" --max-steps 1 --no-save && grep -oE '[0-9]+ threads?' "$scratch/log"; }
all=$(threads_of env)
cat > release_5.sh <<'END'
unset OMPI_MCA_orte_bound_at_launch OMPI_MCA_hwloc_base_binding_policy
PRTE_LAUNCHED=1 exec "$@"
END
[[ $(threads_of mpirun -n 1) == "$all" && $(threads_of mpirun -n 1 bash release_5.sh) == "$all" ]] || fail "cores are idle"
[[ $(threads_of mpirun -n 1 --bind-to hwthread bash release_5.sh) == "1 thread"* ]] || fail "the binding is undone"

squad train.json 1 0
agrees 2 exact_match f1 -- "$2" --model tests/data/tiny-bert --train "$scratch/train.json" --valid "$scratch/train.json" \
  --predict "$scratch/train.json" --max-length 40 --batch 7 --max-steps 6 --optimizer sgd

class_folders images
cp tests/data/images/photo.jpg images/colour
cp -r images new
head -c 400 tests/data/images/photo.jpg > new/grey/cut.jpg
agrees 2 accuracy auc without_prediction -- "$3" --model tests/data/images/resnet18 --from-scratch --image-size 64 --train "$scratch/images" \
  --valid "$scratch/images" --predict "$scratch/new" --batch 7 --micro-batch 7 --max-steps 1 --optimizer sgd

conll train.conll 1
agrees 2 f1 -- "$5" --model tests/data/tiny-bert --train train.conll --valid train.conll --predict train.conll --max-length 32 --batch 7 \
  --max-steps 4 --optimizer sgd

pairs pairs.csv
searches=("$6" --model tests/data/tiny-bert --valid pairs.csv --predict pairs.csv --text-column anchor --batch 5)
succeeds "${searches[@]}" --output embedded-alone
mrr=$(field mrr)
succeeds mpirun -n 3 "${searches[@]}" --output embedded-together
holds "$(field mrr) == $mrr"
cmp embedded-{alone,together}/embeddings.npy

folds=("$1" --model three --train rows.csv --predict rows.csv --folds 2 --max-steps 2 --optimizer sgd --precision fp32)
succeeds "${folds[@]}" --output folds-alone
loss=$(field valid_loss)
succeeds mpirun -n 2 "${folds[@]}" --output folds-together
near "$(field valid_loss)" "$loss"
cmp <(column folds-alone/predictions.csv label) <(column folds-together/predictions.csv label)

succeeds mpirun -n 3 "$4"
