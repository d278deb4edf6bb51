#include "proto/api/tensorrt/frame.hpp"

#include <algorithm>
#include <atomic>
#include <bit>

// Each thunk is 16 bytes, and puts its number in r11, which no call uses.
asm(R"(
  .pushsection .text.rgpu_thunks, "ax", @progbits
  .hidden rgpu_thunks
  .globl rgpu_thunks
  .balign 16
rgpu_thunks:
  .cfi_startproc
  .set .Lnumber, 0
  .rept 4096
    endbr64
    movl $.Lnumber, %r11d
    jmp 1f
    .balign 16
    .set .Lnumber, .Lnumber + 1
  .endr
1:
  subq $152, %rsp
  .cfi_adjust_cfa_offset 152
  .set .Loffset, 0
  .irp register, rdi, rsi, rdx, rcx, r8, r9, xmm0, xmm1, xmm2, xmm3, xmm4, xmm5, xmm6, xmm7
    movq %\register, .Loffset(%rsp)
    .set .Loffset, .Loffset + 8
  .endr
  leaq 160(%rsp), %rax
  movq %rax, 112(%rsp)
  movl %r11d, %edi
  movq %rsp, %rsi
  call rgpu_thunk_entered
  movq 120(%rsp), %rax
  movq 128(%rsp), %rdx
  movq 136(%rsp), %xmm0
  addq $152, %rsp
  .cfi_adjust_cfa_offset -152
  ret
  .cfi_endproc
  .popsection
)");

#pragma GCC visibility push(hidden)
extern "C" char rgpu_thunks[];
extern "C" void rgpu_thunk_entered(unsigned number, rgpu::trt::Frame* frame);
#pragma GCC visibility pop

namespace rgpu::trt {
namespace {

static_assert(kMaxMethods == 4096 && offsetof(Frame, stack) == 112 && sizeof(Frame) == 144);

std::atomic<Handler> the_handler;

using Stack = std::array<Word, kMaxStackWords>;

// A callee takes the registers and stack words that it wants, and never sees the others.
template <class Second>
auto call_with_everything(void* function, const Frame& frame) {
  struct Result {
    Word first;
    Second second;
  };
  using Function = Result (*)(Word, Word, Word, Word, Word, Word, double, double, double, double,
                              double, double, double, double, Stack);
  const auto& i = frame.integers;
  const auto f = std::bit_cast<std::array<double, 8>>(frame.floats);
  Stack stack;
  std::copy_n(frame.stack, stack.size(), stack.begin());
  return reinterpret_cast<Function>(function)(i[0], i[1], i[2], i[3], i[4], i[5], f[0], f[1], f[2],
                                              f[3], f[4], f[5], f[6], f[7], stack);
}

template <class AnyFrame>
auto& result_register(AnyFrame& frame, const ResultPlace& place, std::size_t half) {
  if (place.is_float[half]) return frame.float_result;
  return frame.integer_results[half == 1 && !place.is_float[0] ? 1 : 0];
}

}  // namespace

void Frame::get_result(const ResultPlace& place, void* value) const {
  const std::array halves{result_register(*this, place, 0), result_register(*this, place, 1)};
  const void* source = place.in_memory ? reinterpret_cast<void*>(integers[0]) : halves.data();
  std::memcpy(value, source, place.size);
}

void Frame::set_result(const ResultPlace& place, const void* value) {
  if (place.in_memory) {
    std::memcpy(reinterpret_cast<void*>(integers[0]), value, place.size);
    integer_results[0] = integers[0];
    return;
  }
  std::array<Word, 2> halves{};
  std::memcpy(halves.data(), value, place.size);
  for (std::size_t half = 0; half * sizeof(Word) < place.size; ++half) {
    result_register(*this, place, half) = halves[half];
  }
}

void invoke(void* function, Frame& frame, const ResultPlace& result) {
  if (result.is_float[0] || result.is_float[1]) {
    const auto [integer, real] = call_with_everything<double>(function, frame);
    frame.integer_results[0] = integer;
    frame.float_result = std::bit_cast<Word>(real);
  } else {
    const auto [first, second] = call_with_everything<Word>(function, frame);
    frame.integer_results = {first, second};
  }
}

void* thunk(std::size_t number) { return &rgpu_thunks[16 * number]; }

void set_handler(Handler handler) { the_handler = handler; }

}  // namespace rgpu::trt

extern "C" [[gnu::used]] void rgpu_thunk_entered(unsigned number, rgpu::trt::Frame* frame) {
  frame->integer_results = {};
  frame->float_result = 0;
  rgpu::trt::the_handler.load()(number, *frame);
}
