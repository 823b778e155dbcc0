#!/usr/bin/env bash
# Runs the tests of bf16 and int8 on an emulated Sapphire Rapids, which has every x86 instruction set that Sinew uses:
#   test_x86.sh BOCHS KERNEL [GTEST_FILTER]
# BOCHS is a folder in which Bochs 3 was built with x86-64, AVX, EVEX and AMX. Linux uses AMX only with XFD (its
# CPUID bit, two MSRs and #NM), which Bochs 3.0 lacks, so that must be added. KERNEL is a vmlinuz of Linux 5.16 or
# later. This script needs Debian's busybox-static, cpio, isolinux, syslinux-common and xorriso.
set -euo pipefail
bochs=$(realpath "${1:?give the folder of Bochs}")
kernel=$(realpath "${2:?give a Linux kernel}")
filter=${3:-*Offered*:*Int8Steps*/0:*Int8Steps*/1:*Int8Steps*/2:*LowPrecision*/1:*Bf16Is*:*Int8ErrsAs*}
cd "$(dirname "$0")/.."
tests=$PWD/build/bin/sinew_tests
rm -rf build/x86 && mkdir -p build/x86/{root/proc,disc} && cd build/x86

{ echo "$tests" && echo /bin/busybox && ldd "$tests" | grep -o '/[^ ]*'; } | xargs -I{} cp -L --parents {} root
cat >root/init <<END
#!/bin/busybox sh
export SINEW_EXPECTED_SIMD=amx,avx512-bf16,avx512-vnni,avx512,avx-vnni,avx2,sse2
/bin/busybox mount -t proc proc /proc
$tests '--gtest_filter=$filter' --gtest_color=no
echo "status \$?"
/bin/busybox sleep 1
/bin/busybox poweroff -f
END
chmod +x root/init
(cd root && find . | cpio --quiet -o -H newc) >disc/initrd
cp "$kernel" disc/vmlinuz
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 disc
echo 'default vmlinuz initrd=initrd console=ttyS0,115200 quiet panic=-1 reboot=t no5lvl spectre_v2=retpoline' >disc/isolinux.cfg
xorriso -as mkisofs -quiet -o disc.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table disc

cat >bochsrc <<END
cpu: model=sapphire_rapids, ips=200000000, reset_on_triple_fault=0
megs: 1024
romimage: file=$(find "$bochs/bios" -name BIOS-bochs-latest)
vgaromimage: file=$(find "$bochs/bios" -name 'VGABIOS-lgpl-latest*' | sort | tail -n 1)
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console.txt
display_library: nogui
log: bochs.txt
END
touch console.txt
"$bochs/bochs" -q -f bochsrc &>/dev/null </dev/null &
tail -f --pid=$! console.txt
grep -q '^status 0' console.txt
