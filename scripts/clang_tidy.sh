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
)
tidy() { xargs -I {} -P "$jobs" .deps/lint/bin/clang-tidy --quiet "${flags[@]}" {} "$@"; }

# What includes PyTorch, Arrow or FFmpeg is not part of that build.
on_aten='^src/backends/torch/module/|^tests/torch/(npu/|cuda/library)'
on_arrow='^src/data/module/'
npu=$(echo .deps/ascend/lib/python3.??/site-packages/torch_npu/include)
echo "clang-tidy: $# files"
status=0
printf '%s\n' "$@" | { grep -Ev "$on_aten|$on_arrow" || true; } | tidy -p build \
  "--extra-arg=-isystem$PWD/.deps/build/include" \
  "--extra-arg=-isystem$(.deps/lint/bin/python -m nanobind --include_dir)" \
  "--extra-arg=-isystem$(.deps/lint/bin/python -c 'import sysconfig; print(sysconfig.get_path("include"))')" || status=$?
printf '%s\n' "$@" | { grep -E "$on_aten" || true; } | tidy -- -std=c++20 "-I$PWD/src" -isystem .deps/test/include \
  -isystem "$npu" -isystem "$npu/third_party/acl/inc" -isystem .deps/lint/targets/*/include \
  -DC10_CUDA_NO_CMAKE_CONFIGURE_FILE '-DSINEW_TORCH_DIGEST=""' || status=$?
# The analyser misreads Arrow's Status.
printf '%s\n' "$@" | { grep -E "$on_arrow" || true; } | tidy --checks=-clang-analyzer-cplusplus.NewDelete -- -std=c++20 \
  -isystem .deps/data/include '-DSINEW_DATA_DIGEST=""' || status=$?
exit "$status"
