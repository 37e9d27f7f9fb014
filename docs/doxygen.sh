#!/usr/bin/env bash
# usage: doxygen.sh HEADER. Prints what Doxygen sees of it, from the project's root.
set -euo pipefail

# The first public header that includes the file, directly or not. Each comes after those that it builds on.
public=$(awk -v wanted="${1##*include/}" '
  function reaches(file,    line, found) {
    if (file == wanted) return 1
    if (seen[file]++) return 0
    while (!found && (getline line < ("include/" file)) > 0) {
      if (sub(/^#include <halfstep/, "halfstep", line) && sub(/>.*/, "", line)) found = reaches(line)
    }
    close("include/" file)
    return found
  }
  BEGIN {
    for (i = 1; i < ARGC; ++i) {
      if (reaches("halfstep/" ARGV[i])) {
        print ARGV[i]
        exit
      }
    }
  }' {halfstep,files,text,vision,tasks,parquet,dlpack,mpi,xla,cuda}.hpp cuda.cuh nccl.hpp)

# A group for each public header tells the reader what to include.
sed -E -f docs/doxygen.sed \
  -e "s|^namespace halfstep \{|& /** @addtogroup ${public/./_} halfstep/$public\n@{ */|" \
  -e 's|^\}  // namespace halfstep$|/** @} */ &|' "$1"
