#!/usr/bin/env bash
# Each folder of include/halfstep includes only from itself and the rows above it, and none but their own includes a
# back end. Nor does it declare a class that only a later row defines. The core needs no third-party header.
# The examples use only what is public.
set -euo pipefail
declare -A row=([numeric]=0 [tensor]=1 [host]=1 [backend]=2 [cpu]=3 [cuda]=3 [xla]=3 [autograd]=4 [ops]=5 [nn]=6 [optim]=6
  [io]=7 [hub]=8 [text]=9 [vision]=9 [data]=10 [metrics]=11 [models]=12 [train]=13 [replicas]=14 [tasks]=15)

# may_use FROM TO
may_use() { [[ $1 == "$2" || (${row[$2]} -lt ${row[$1]} && $2 != cpu && $2 != cuda && $2 != xla) ]]; }

# faults_in FOLDER prints a line for each breach in such a tree.
faults_in() (
  cd "$1"
  while read -r file to; do
    may_use "${file%%/*}" "$to" || echo "$file includes from $to/"
  done < <(grep -rHoE '<halfstep/[a-z]+/' -- */ | sed 's|:<halfstep/| |; s|/$||')

  declare -A homes
  while read -r file name; do
    homes[$name]+=" ${file%%/*}"
  done < <(grep -rHoP '\b(class|struct) (\[\[\w+\]\] )?(\w+::)*\K\w+(?=( final)?( \{| :|$))' -- */ | tr : ' ')
  # A name without a home is another library's.
  while read -r file name; do
    [[ -n ${homes[$name]:-} ]] || continue
    for home in ${homes[$name]}; do may_use "${file%%/*}" "$home" && continue 2; done
    echo "$file declares $name, which is defined in${homes[$name]}"
  done < <(grep -rHoP '\b(class|struct) \K\w+(?=;)' -- */ | tr : ' ')
)

# The check must itself find both kinds of breach.
sample=$(mktemp -d)
trap 'rm -r "$sample"' EXIT
mkdir "$sample"/{ops,train}
printf '#include <halfstep/train/run.hpp>\nclass Run;\n' > "$sample/ops/op.hpp"
printf 'class Run {\n};\n' > "$sample/train/run.hpp"
[[ $(faults_in "$sample") == $'ops/op.hpp includes from train/\nops/op.hpp declares Run, which is defined in train' ]]

status=0
faults=$(faults_in include/halfstep)
if [[ -n $faults ]]; then
  echo "$faults"
  status=1
fi
core=$(c++ -std=c++20 -M -Iinclude -x c++ include/halfstep/halfstep.hpp)
if grep -E 'nlohmann|utf8proc|curl|openssl|isa-l|cuda|jpeg|png|webp|gif_lib|stb_image|exif|mpi\.h|nccl|pjrt' <<< "$core"; then status=1; fi
if grep -rnE '\bdetail *::|namespace +(\w+::)*detail\b|::detail\b' examples; then status=1; fi
exit $status
