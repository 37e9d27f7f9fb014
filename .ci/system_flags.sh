# shellcheck shell=bash

# Adds to the array `flags` what a compiler needs to find MPI's, Arrow's and PJRT's headers, and CUDA's if there are any.
add_system_flags() {
  # shellcheck disable=SC2034  # Only the headers are wanted, and not the options.
  local folder options=()
  add_parquet_options
  flags+=(-isystem "${root:?}/build/arrow/pyarrow/include")
  add_xla_options
  flags+=(-isystem "${xla_cpu_plugin:?}/include")
  flags+=(-DOMPI_SKIP_MPICXX)
  for folder in $(mpicxx --showme:incdirs); do flags+=(-isystem "$folder"); done
  if has_command nvcc; then flags+=(-isystem "$(dirname "$(realpath "$(command -v nvcc)")")/../include"); fi
}
