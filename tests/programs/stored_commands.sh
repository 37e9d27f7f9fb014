# shellcheck shell=bash
# Sourced: the data and the commands of the runs in tests/data/release-1. Changing them would void those.
# shellcheck source=tests/programs/questions.sh
source tests/programs/questions.sh
squad questions.json 1 0.3
class_folders images

# usage: command_of PROGRAM. Sets `flags`.
command_of() {
  flags=(--valid-fraction 0.34 --max-steps 6 --batch 2 --optimizer sgd --precision fp32 --checkpoint-every 3 --resume)
  case $1 in
    classify_text) flags+=(--model tests/data/tiny-distilbert --train examples/data/train.csv) ;;
    answer_questions) flags+=(--model tests/data/tiny-distilbert --train questions.json) ;;
    classify_images) flags+=(--model tests/data/images/hf_resnet --from-scratch --image-size 64 --train images --lr 1e-3) ;;
  esac
}
