#!/usr/bin/env bash
# Each folder of include/halfstep includes only from itself and the rows above it, and none but their own includes a
# back end. The core needs no third-party header.
set -euo pipefail
declare -A row=([numeric]=0 [tensor]=1 [backend]=2 [cpu]=3 [cuda]=3 [autograd]=4 [ops]=5 [nn]=6 [optim]=6 [io]=7
  [hub]=8 [text]=9 [vision]=9 [data]=10 [metrics]=11 [models]=12 [train]=13 [replicas]=14 [tasks]=15)

status=0
checked=0
while read -r file to; do
  from=${file%%/*}
  checked=$((checked + 1))
  if [[ $from != "$to" && (${row[$to]} -ge ${row[$from]} || $to == cpu || $to == cuda) ]]; then
    echo "$file includes from $to/"
    status=1
  fi
done < <(cd include/halfstep && grep -rHoE '<halfstep/[a-z]+/' -- */ | sed 's|:<halfstep/| |; s|/$||')
[[ $checked -gt 0 ]]

core=$(c++ -std=c++20 -M -Iinclude -x c++ include/halfstep/halfstep.hpp)
if grep -E 'nlohmann|utf8proc|curl|cuda|jpeg|png|mpi\.h|nccl' <<< "$core"; then status=1; fi
exit $status
