// Exports that another library may overwrite with a jump to its own hook.
//
// UCX follows device memory in this way, and does without its registration cache if it cannot. It
// moves the first 5 or 12 bytes of the function elsewhere, and can move only a few instructions,
// which a compiler's prologue does not keep to. One of them loads a constant into a register.
#pragma once

// Defines `symbol`, with the binding "globl" or "weak", as 15 such bytes and a jump to the function
// patchable_SYMBOL. No argument is passed in EAX.
// clang-format off
#define RGPU_PATCHABLE(binding, symbol)                     \
  asm(".pushsection .text." symbol ", \"ax\", @progbits\n"  \
      ".balign 16\n"                                        \
      "." binding " " symbol "\n"                           \
      ".type " symbol ", @function\n"                       \
      symbol ":\n"                                          \
      ".cfi_startproc\n"                                    \
      ".rept 3\n"                                           \
      "movl $0, %eax\n"                                     \
      ".endr\n"                                             \
      "jmp patchable_" symbol "@PLT\n"                      \
      ".cfi_endproc\n"                                      \
      ".size " symbol ", . - " symbol "\n"                  \
      ".popsection")
// clang-format on
