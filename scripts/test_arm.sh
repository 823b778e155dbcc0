#!/usr/bin/env bash
# Runs the tests of kernels and passes on Arm, under QEMU: test_arm.sh JOBS
set -euo pipefail
cd "$(dirname "$0")/.."
jobs=$1
tools=$PWD/.deps/build/bin
arm=$PWD/.deps/arm

# conda-forge has no sources of GoogleTest, so they are Debian's or Ubuntu's.
gtest=/usr/src/googletest/googletest
if [[ ! -d $gtest ]]; then
  gtest=$PWD/.deps/googletest$gtest
  [[ -d $gtest ]] || (cd .deps && apt-get download googletest && dpkg -x googletest_*.deb googletest && rm googletest_*.deb)
fi

"$tools/cmake" -S tests/arm -B build/arm -G Ninja --log-level=WARNING -DCMAKE_MAKE_PROGRAM="$tools/ninja" \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_CXX_COMPILER="$arm/bin/aarch64-conda-linux-gnu-g++" \
  -DHOST_HEADERS="$PWD/.deps/build/include" -DGTEST="$gtest"
"$tools/cmake" --build build/arm -j "$jobs"

qemu=("$arm/bin/qemu-execve-aarch64" -L "$arm/aarch64-conda-linux-gnu/sysroot")
export SINEW_EXPECTED_SIMD=neon-bf16,neon-dot,neon GTEST_TOTAL_SHARDS=$jobs
seq 0 $((jobs - 1)) | xargs -P "$jobs" -I{} env GTEST_SHARD_INDEX={} "${qemu[@]}" -cpu max build/arm/arm_tests --gtest_brief=1
# A CPU with no dot products, which must never meet one.
SINEW_EXPECTED_SIMD=neon GTEST_TOTAL_SHARDS=1 GTEST_SHARD_INDEX=0 \
  "${qemu[@]}" -cpu cortex-a72 build/arm/arm_tests --gtest_brief=1 --gtest_filter='*Offered*:*Int8Steps*:*LowPrecision*/1'
