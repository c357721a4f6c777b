/* dlsym and dlopen for x86-64. Each asks its route_ function where the call belongs and jumps there
 * with the caller's return address in place, which is how the loader knows who is asking. */
#include <cet.h>

.macro HOOK name
    .globl \name, own_\name
    .hidden own_\name
    .type \name, @function
    .p2align 4
\name:
own_\name:
    .cfi_startproc
    _CET_ENDBR
    mov (%rsp), %rdx
    sub $24, %rsp
    .cfi_adjust_cfa_offset 24
    mov %rdi, (%rsp)
    mov %rsi, 8(%rsp)
    call route_\name
    mov (%rsp), %rdi
    mov 8(%rsp), %rsi
    add $24, %rsp
    .cfi_adjust_cfa_offset -24
    jmp *%rax
    .cfi_endproc
    .size \name, . - \name
.endm

    .text
    HOOK dlsym
    HOOK dlopen

    .section .note.GNU-stack, "", @progbits
