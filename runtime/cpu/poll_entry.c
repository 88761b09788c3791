/* ej_block_poll, for x64. It calls ej_watch_poll_block, and keeps every register but its result. If
 * it were an ordinary function, a loop that might call it could keep no vector in a register.
 *
 * The vector and mask registers are saved by `xsave`, in 2,688 bytes whose header at 512 must start
 * as zeros. A CPU without AVX may lack that, and has only what `fxsave` saves. */
#include <stdbool.h>

__attribute__((used)) bool ej_poll_has_xsave;

__attribute__((constructor)) static void find_xsave(void) {
    __builtin_cpu_init();
    ej_poll_has_xsave = __builtin_cpu_supports("avx");
}

/* clang-format off */
__asm__(
    ".pushsection .text\n"
    ".globl ej_block_poll\n"
    ".hidden ej_block_poll\n"
    "ej_block_poll:\n"
    "    push %rbp\n"
    "    mov %rsp, %rbp\n"
    "    .irp name, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n"
    "        push %\\name\n"
    "    .endr\n"
    "    sub $2688, %rsp\n"
    "    and $-64, %rsp\n"
    "    cmpb $0, ej_poll_has_xsave(%rip)\n"
    "    jne 1f\n"
    "    fxsave (%rsp)\n"
    "    call ej_watch_poll_block\n"
    "    mov %al, -8(%rbp)\n"
    "    fxrstor (%rsp)\n"
    "    jmp 2f\n"
    "1:  xor %edx, %edx\n"
    "    .irp offset, 512, 520, 528, 536, 544, 552, 560, 568\n"
    "        mov %rdx, \\offset(%rsp)\n"
    "    .endr\n"
    "    mov $0xe6, %eax\n" /* the parts: SSE, AVX, and the three of AVX-512 */
    "    xsave (%rsp)\n"
    "    vzeroupper\n"
    "    call ej_watch_poll_block\n"
    "    mov %al, -8(%rbp)\n"
    "    xor %edx, %edx\n"
    "    mov $0xe6, %eax\n"
    "    xrstor (%rsp)\n"
    "2:  lea -72(%rbp), %rsp\n"
    "    .irp name, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax, rbp\n"
    "        pop %\\name\n"
    "    .endr\n"
    "    ret\n"
    ".popsection\n");
/* clang-format on */
