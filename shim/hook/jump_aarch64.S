/* dlsym and dlopen for aarch64. Each asks its route_ function where the call belongs and jumps there
 * with the caller's return address in place, which is how the loader knows who is asking. */

.macro HOOK name
    .globl \name, own_\name
    .hidden own_\name
    .type \name, %function
    .p2align 4
\name:
own_\name:
    .cfi_startproc
    hint #34 /* bti c */
    stp x29, x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset x29, -32
    .cfi_offset x30, -24
    mov x29, sp
    stp x0, x1, [sp, #16]
    mov x2, x30
    bl route_\name
    mov x16, x0 /* the register that a jump to a function's landing pad must use */
    ldp x0, x1, [sp, #16]
    ldp x29, x30, [sp], #32
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
    br x16
    .cfi_endproc
    .size \name, . - \name
.endm

    .text
    HOOK dlsym
    HOOK dlopen

    .section .note.GNU-stack, "", %progbits
