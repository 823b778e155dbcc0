#!/usr/bin/env bash
# Runs the tests of kernels and passes on instruction sets that this machine may lack.
#   test_emulated.sh arm JOBS          under QEMU
#   test_emulated.sh x86 JOBS BOCHS    on a Sapphire Rapids, which has all of x86's. BOCHS is a folder in which Bochs 3
#                                      was built with x86-64, AVX, EVEX, AMX and the nogui display.
#
# Bochs needs two corrections first, in its folder cpu/avx:
#   amx.cc            DPBDSS takes signed bytes as unsigned, so change Bit8u to Bit8s there.
#   avx512_bf16.cc    VCVTNE2PS2BF16 reads op1 past its end, so subtract DWORD_ELEMENTS(len) from that index.
set -euo pipefail
target=$1
jobs=$2
bochs=${3:+$(realpath "$3")}
cd "$(dirname "$0")/../.."
root=$PWD
tools=$root/.deps/build/bin
arm=$root/.deps/arm

build_with() {
  # conda-forge has no sources of GoogleTest, so they are Debian's or Ubuntu's.
  local gtest=/usr/src/googletest/googletest
  if [[ ! -d $gtest ]]; then
    gtest=$root/.deps/googletest$gtest
    [[ -d $gtest ]] || (cd .deps && apt-get download googletest && dpkg -x googletest_*.deb googletest)
  fi
  "$tools/cmake" -S tests/emulated -B "build/$target" -G Ninja --log-level=WARNING -DCMAKE_MAKE_PROGRAM="$tools/ninja" \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_CXX_COMPILER="$1" -DHOST_HEADERS="$root/.deps/build/include" -DGTEST="$gtest" \
    -DCMAKE_CXX_COMPILER_LAUNCHER="$root/tools/build/ccache.sh"
  "$tools/cmake" --build "build/$target" -j "$jobs"
  cd "build/$target"
}

test_arm() {
  build_with "$arm/bin/aarch64-conda-linux-gnu-g++"
  local qemu=$arm/bin/qemu-execve-aarch64
  seq 0 $((jobs - 1)) | xargs -P "$jobs" -I{} env GTEST_TOTAL_SHARDS="$jobs" GTEST_SHARD_INDEX={} \
    SINEW_EXPECTED_SIMD=neon-bf16,neon-dot,neon "$qemu" -cpu max emulated_tests --gtest_brief=1
  # A CPU with no dot products, which must never meet one.
  SINEW_EXPECTED_SIMD=neon "$qemu" -cpu cortex-a72 emulated_tests --gtest_brief=1 \
    --gtest_filter='*Offered*:*Int8Steps*:*LowPrecision*/1'
}

test_x86() {
  build_with "$tools/g++"
  local filter=${GTEST_FILTER:-*Offered*:*Limits*:*Int8Steps*:*LowPrecision*/1:*LowPrecision*/2:*LowPrecision*/3:*SelfAttention*/1:*AttentionErrs*/1:*AttentionKeeps*}
  "$tools/gcc" -nostdlib -static -no-pie -Wl,-Ttext=0x7c00,--oformat=binary,--build-id=none,-e0 "-DFILTER=\"$filter\"" \
    "$root/tests/emulated/boot.S" -o disk
  truncate -s 1440K disk
  rm -f program.lock && cp emulated_tests program && truncate -s $((20 * 16 * 63 * 512)) program
  cat >bochsrc <<END
cpu: model=sapphire_rapids, reset_on_triple_fault=0
megs: 2048
romimage: file=$(find "$bochs/bios" -name BIOS-bochs-latest)
vgaromimage: file=$(find "$bochs/bios" -name VGABIOS-lgpl-latest.bin)
floppya: 1_44=disk, status=inserted
boot: floppy
ata0-master: type=disk, path=program, cylinders=20, heads=16, spt=63
port_e9_hack: enabled=1
display_library: nogui
log: bochs.txt
END
  "$bochs/bochs" -q -f bochsrc </dev/null | tee console.txt || true
  grep -aq PASSED console.txt && ! grep -aq FAILED console.txt
}

"test_$target"
