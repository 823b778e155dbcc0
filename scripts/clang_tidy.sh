#!/usr/bin/env bash
# Runs clang-tidy on FILE... with the release build's flags: clang_tidy.sh JOBS FILE...
set -euo pipefail
cd "$(dirname "$0")/.."
jobs=$1
shift

# clang must read the standard library of the GCC that builds Sinew.
gcc=$PWD/.deps/build/bin/g++
flags=(
  "--extra-arg=--gcc-install-dir=$(dirname "$("$gcc" -print-libgcc-file-name)")"
  "--extra-arg=--sysroot=$("$gcc" -print-sysroot)"
  # The analyser's default, 225000 states a function, doubles the time.
  --extra-arg=-Xclang --extra-arg=-analyzer-config --extra-arg=-Xclang --extra-arg=max-nodes=30000
  "--extra-arg=-isystem$PWD/.deps/build/include"
  "--extra-arg=-isystem$(.deps/lint/bin/python -m nanobind --include_dir)"
  "--extra-arg=-isystem$(.deps/lint/bin/python -c 'import sysconfig; print(sysconfig.get_path("include"))')"
)
echo "clang-tidy: $# files"
printf '%s\0' "$@" | xargs -0 -n 1 -P "$jobs" .deps/lint/bin/clang-tidy -p build --quiet "${flags[@]}"
