// A boot disk that runs one static Linux program on a bare x86-64 PC, with every vector register switched on.
// The program is the first 8 MiB of the hard disk. Its output goes to port 0xe9. New threads never run, which the thread
// pool bears, since the caller takes all tasks that no one else does.
#define kProgram 0x10000000
#define kHeap 0x20000000

  .code16
  mov $0x0211, %ax  // Read the rest of this track.
  mov $2, %cx
  xor %dh, %dh
  mov $0x7e00, %bx
  int $0x13
  cli
  mov $2, %al  // The A20 line.
  out %al, $0x92
  mov $0x1000, %di  // Map the first 2 GiB as they are.
  mov $0x4000, %cx
  xor %al, %al
  rep stosb
  movw $0x2003, 0x1000
  movw $0x3003, 0x2000
  movw $0x4003, 0x2008
  mov $0x3000, %di
  mov $0x83, %eax
1:mov %eax, (%di)
  add $8, %di
  add $0x200000, %eax
  jns 1b
  mov $0x1000, %eax
  mov %eax, %cr3
  mov $0x40620, %eax  // XSAVE, SSE and PAE.
  mov %eax, %cr4
  mov $0xc0000080, %ecx  // Long mode, with system calls.
  mov $0x101, %eax
  xor %edx, %edx
  wrmsr
  lgdt descriptors
  mov $0x80000033, %eax
  mov %eax, %cr0
  ljmp $8, $start

descriptors:
  .word 23
  .long descriptors
  .word 0
  .quad 0x00209a0000000000, 0x0000920000000000
  .org 510
  .word 0xaa55

  .code64
start:
  xor %ecx, %ecx
  mov $0x600e7, %eax  // Up to AVX-512, and the tiles.
  xsetbv
  mov $0xc0000082, %ecx
  mov $system_call, %eax
  wrmsr
  dec %ecx
  xor %eax, %eax
  mov $8, %edx
  wrmsr

  mov $kProgram, %edi  // Read the program, sector by sector.
  xor %ebx, %ebx
1:mov $0x1f2, %edx
  mov %rbx, %rax
  shl $8, %rax
  or $1, %rax
  movabs $0x20e000000000, %r8  // With the count and the address: the drive, and the command to read.
  or %r8, %rax
2:out %al, %dx
  shr $8, %rax
  inc %edx
  cmp $0x1f8, %edx
  jb 2b
  dec %edx
3:in %dx, %al
  and $0x88, %al
  cmp $8, %al
  jne 3b
  mov $0x1f0, %edx
  mov $256, %ecx
  rep insw
  inc %ebx
  cmp $16384, %ebx
  jb 1b

  mov $kProgram, %ebx  // Copy each segment to its place.
  mov 32(%rbx), %r8
  add %rbx, %r8
  movzwl 56(%rbx), %r9d
  mov %r8, headers
  mov %r9, headers + 16
1:cmpl $1, (%r8)
  jne 2f
  mov 8(%r8), %rsi
  add %rbx, %rsi
  mov 16(%r8), %rdi
  mov 32(%r8), %rcx
  rep movsb
2:add $56, %r8
  dec %r9d
  jnz 1b

  mov $arguments, %esi
  mov $kProgram - 4096, %edi
  mov %rdi, %rsp
  mov $arguments_end - arguments, %ecx
  rep movsb
  xor %edx, %edx
  jmp *24(%rbx)

.macro on number, label
  cmp $\number, %eax
  je \label
.endm

system_call:
  on 1, write
  on 9, map
  on 12, set_break
  on 20, last_words  // writev
  on 63, name_system
  on 79, name_folder
  on 158, set_registers
  on 231, exit
  on 234, exit  // abort
  on 10, succeed  // mprotect
  on 11, succeed  // munmap
  on 56, pretend_thread
  on 202, end_thread  // futex
  on 218, name_thread
  mov $-38, %rax  // ENOSYS
  jmp *%rcx
succeed:
  xor %eax, %eax
  jmp *%rcx
pretend_thread:
  movl $2, (%rdx)
name_thread:
  mov $1, %eax
  jmp *%rcx
end_thread:  // The only wait is that of a join.
  cmp $0x81, %esi  // A wake.
  je succeed
  movl $0, (%rdi)
  jmp succeed
last_words:
  mov 8(%rsi), %rdx
  mov (%rsi), %rsi
  mov $exit, %ecx
write:
  xor %r11d, %r11d
1:mov (%rsi, %r11), %al
  out %al, $0xe9
  inc %r11
  cmp %rdx, %r11
  jb 1b
  mov %rdx, %rax
  jmp *%rcx
map:  // Never the same memory twice, so it is always zero.
  lea 4095(%rsi), %rax
  and $-4096, %rax
  xadd %rax, mapped
  jmp *%rcx
set_break:  // It only grows, since malloc expects new memory to be zero.
  mov heap_end, %rax
  cmp %rax, %rdi
  cmova %rdi, %rax
  mov %rax, heap_end
  jmp *%rcx
name_folder:
  movw $'/', (%rdi)
  mov $2, %eax
  jmp *%rcx
name_system:
  movl $0x302e36, 130(%rdi)  // "6.0"
  jmp succeed
set_registers:
  cmp $0x1002, %edi  // All else is a request for the tiles.
  jne succeed
  mov %cr4, %rax
  bts $16, %rax
  mov %rax, %cr4
  wrfsbase %rsi
  jmp succeed
exit:
  mov $0x8900, %edx  // Bochs ends when this port is told to shut down.
  mov $shutdown, %esi
  mov $8, %ecx
  rep outsb

shutdown:
  .ascii "Shutdown"
heap_end:
  .quad kHeap
mapped:
  .quad 2 * kHeap
arguments:  // Their count and list, the environment, and the auxiliary vector.
  .quad 3, untimed, untimed, filter, 0, expected, 0, 6, 4096, 25, filter, 3
headers:
  .quad 0, 5, 0, 0, 0
arguments_end:
untimed:
  .asciz "--gtest_print_time=0"
filter:
  .ascii "--gtest_filter="
  .asciz FILTER
expected:
  .asciz "SINEW_EXPECTED_SIMD=amx,avx512-bf16,avx512-vnni,avx512,avx-vnni,avx2,sse2"
