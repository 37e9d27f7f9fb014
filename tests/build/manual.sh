#!/usr/bin/env bash
# usage: manual.sh COMPILER [FLAG...]. Each C++ block of the README and the manual is either compiled in manual.cpp, as
# PAGE_NUMBER.inc, or made of lines from the lessons and tests. Each link between the pages leads somewhere.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
pages=(README.md docs/*.md)
status=0

awk -v work="$work" '
  FNR == 1 { page = FILENAME; gsub(/.*\/|\.md/, "", page); number = 0 }
  /^```$/ { out = "" }
  out && !/^#include <halfstep/ { print > out }
  /^```cpp$/ { out = work "/" page "_" ++number ".inc" }' "${pages[@]}"

find examples tests -name '*.cpp' -o -name '*.hpp' -o -name '*.cu' | grep -v build/manual.cpp | xargs sed 's/^ *//' > "$work/compiled"
for block in "$work"/*.inc; do
  grep -qF "\"${block##*/}\"" tests/build/manual.cpp && continue
  if sed 's/^ *//' "$block" | grep -vxFf "$work/compiled"; then
    echo "Nothing compiles the lines above, of ${block##*/}"
    status=1
  fi
done
"$@" -std=c++20 -fsyntax-only -DHALFSTEP_SEPARATE_{KERNELS,CORE,FILES,TEXT,VISION,TASKS} -Iinclude -I"$work" tests/build/manual.cpp

while IFS=: read -r page link; do
  target=${link%%#*}
  file=$([[ -z $target ]] && echo "$page" || echo "$(dirname "$page")/$target")
  if [[ ! -e $file ]] || { [[ $link == *#* ]] &&
    ! sed -n 's/^#\+ //p' "$file" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-' | grep -x -- "${link#*#}" > /dev/null; }; then
    echo "$page links to $link, which does not exist"
    status=1
  fi
done < <(grep -oHP '\]\(\K(?!https?:)[\w./#-]+(?=\))' "${pages[@]}" | grep -E ':.*[.#]|LICENSE')
exit $status
