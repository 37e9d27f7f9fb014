#!/usr/bin/env bash
# usage: idle_library.sh COMPILER LIBRARY FOLDER. Makes a library in FOLDER with the name and the functions of LIBRARY,
# whose version must be its name. It loads at once, and ends a program that calls it.
set -euo pipefail
name=$(objdump -p "$2" | awk '$1 == "SONAME" { print $2 }')
mkdir -p "$3"
nm --dynamic --defined-only "$2" |
  awk -F '[ @]' '$2 == "T" { print "extern \"C\" void " $3 "() { __builtin_trap(); }" }' |
  "$1" -shared -fPIC -x c++ - -Wl,-soname,"$name",--default-symver -o "$3/$name"
