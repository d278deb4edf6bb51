// The corners of single instructions. Expected values are worked out from the PTX manual's rules.
#include <bit>

#include "proto/text.hpp"
#include "tests/cpu_device/fixture.hpp"

namespace rgpu::cpu {
namespace {

struct Case {
  const char* ptx;  // leaves its result in r0
  std::uint32_t expected;
};

class CpuInstruction : public DeviceTest {
 protected:
  std::vector<std::uint32_t> run(const std::string& ptx, unsigned threads) {
    const CUdeviceptr out = allocate(4 * threads);
    const auto kernel =
        kernel_of(ptx + "; mov.u32 r1, %tid.x; mad.wide.u32 p, r1, 4, p; st.global.b32 [p], r0;");
    EXPECT_OK(launch(kernel, {1, threads}, out));
    return download<std::uint32_t>(out, threads);
  }

  void check(std::initializer_list<Case> cases) {
    for (const Case& one : cases) EXPECT_EQ(run(one.ptx, 1)[0], one.expected) << one.ptx;
  }
};

constexpr std::uint32_t bits(float value) { return std::bit_cast<std::uint32_t>(value); }

TEST_F(CpuInstruction, Integers) {
  check({{"add.sat.s32 r0, 0x7FFFFFF0, 100", 0x7FFF'FFFF},
         {"sub.sat.s32 r0, -2147483647, 100", 0x8000'0000},
         {"mul.hi.s32 r0, -65536, 196608", -3U},
         {"mad.hi.u32 r0, 0x80000000, 6, 4", 7},
         {"mul24.lo.s32 r0, 0x1FFFFFF, 5", -5U},
         {"div.s32 r0, -2147483648, -1", 0x8000'0000},
         {"mov.b32 r1, 0; div.u32 r0, 7, r1", ~0U},
         {"rem.s32 r0, -7, 3", -1U},
         {"abs.s32 r0, -9", 9},
         {"sad.s32 r0, -3, 4, 10", 17},
         {"add.cc.u32 r1, 0xFFFFFFFF, 2; addc.u32 r0, 10, 20", 31},
         {"sub.cc.u32 r1, 1, 2; subc.u32 r0, 10, 3", 6},
         {"mad.lo.cc.u32 r1, 0xFFFFFFFF, 1, 1; madc.hi.u32 r0, 0x10000, 0x30000, 5", 9},
         {"dp4a.s32.u32 r0, 0x01FF0203, 0x010203FF, 1", 1 + 3 * 255 + 2 * 3 - 2 + 1}});
}

TEST_F(CpuInstruction, Bits) {
  check({{"shl.b32 r0, 1, 32", 0},
         {"shr.s32 r0, -8, 99", ~0U},
         {"shr.u32 r0, -8, 32", 0},
         {"shf.l.wrap.b32 r0, 0xF0000000, 1, 36", 0x1F},
         {"shf.r.clamp.b32 r0, 1, 2, 40", 2},
         {"bfe.s32 r0, 0xF00, 8, 4", ~0U},
         {"bfe.u32 r0, 0xABCD0000, 24, 20", 0xAB},
         {"bfi.b32 r0, 0xAB, 0x11111111, 4, 8", 0x1111'1AB1},
         {"bfind.s32 r0, -256", 7},
         {"bfind.shiftamt.u32 r0, 0x100", 23},
         {"bfind.u32 r0, 0", ~0U},
         {"popc.b64 r0, -1", 64},
         {"clz.b32 r0, 0", 32},
         {"brev.b32 r0, 6", 0x6000'0000},
         {"fns.b32 r0, 0xAAAAAAAA, 2, 2", 5},
         {"fns.b32 r0, 0xAAAAAAAA, 2, -1", 1},
         {"fns.b32 r0, 0xAAAAAAAA, 2, 0", ~0U},
         {"bmsk.clamp.b32 r0, 4, 8", 0xFF0},
         {"prmt.b32 r0, 0x33221180, 0x77665544, 0x8417", 0xFF44'1177},
         {"lop3.b32 r0, 0xF0, 0xCC, 0xAA, 0x1A", 0x1A},
         {"mov.b64 d0, {1, 2}; mov.b64 {_, r0}, d0", 2}});
}

TEST_F(CpuInstruction, RoundingAndItsModifiers) {
  check({{"add.rn.f32 r0, 1.0, 1e-10", bits(1)},
         {"add.rp.f32 r0, 1.0, 1e-10", bits(1) + 1},
         {"sub.rz.f32 r0, 1.0, 1e-10", bits(1) - 1},
         {"fma.rm.f32 r0, -1.0, 1.0, -1e-10", bits(-1) + 1},
         {"div.rz.f32 r0, 1.0, 3.0; div.rn.f32 r1, 1.0, 3.0; sub.u32 r0, r1, r0", 1},
         {"add.sat.f32 r0, 0.75, 0.75", bits(1)},
         {"add.sat.f32 r0, 0f7FC00000, 0.5", 0},
         {"mul.f32 r0, 0f00800000, 0.5", 0x40'0000},
         {"mul.ftz.f32 r0, 0f80800000, 0.5", bits(-0.0F)},
         {"mul.ftz.f32 r0, 0f00000001, 1e30", 0},
         {"min.f32 r0, 0.0, -0.0", bits(-0.0F)},
         {"max.f32 r0, -0.0, 0.0", 0},
         {"max.f32 r0, 0f7FC00000, 2.0", bits(2)},
         {"copysign.f32 r0, -1.0, 3.0", bits(-3)},
         {"rsqrt.approx.ftz.f32 r0, 16.0", bits(0.25)},
         {"lg2.approx.f32 r0, 8.0", bits(3)},
         {"sin.approx.f32 r0, 0.0; cos.approx.f32 r0, r0", bits(1)}});
}

TEST_F(CpuInstruction, Conversions) {
  check({{"cvt.rni.s32.f32 r0, 2.5", 2},
         {"cvt.rmi.s32.f64 r0, -2.5", -3U},
         {"cvt.rzi.s32.f32 r0, 1e20", 0x7FFF'FFFF},
         {"cvt.rzi.u32.f32 r0, -5.0", 0},
         {"cvt.rzi.s32.f32 r0, 0f7FC00000", 0},
         {"cvt.rpi.f32.f32 r0, 1.25", bits(2)},
         {"cvt.rz.f32.u32 r0, 0xFFFFFFFF", bits(4294967296.0F) - 1},
         {"cvt.rp.f32.f64 r0, 1.0000000001", bits(1) + 1},
         {"cvt.s32.s8 r0, 0x180", -128U},
         {"cvt.sat.u8.s32 r0, 300", 255},
         {"cvt.sat.s16.s32 r0, -40000", -32768U}});
}

TEST_F(CpuInstruction, ComparisonsAndGuards) {
  check({{"setp.ne.f32 q0, 0f7FC00000, 1.0; selp.b32 r0, 1, 2, q0", 2},
         {"setp.neu.f32 q0, 0f7FC00000, 1.0; selp.b32 r0, 1, 2, q0", 1},
         {"setp.hi.u32 q0, -1, 1; selp.b32 r0, 1, 2, q0", 1},
         {"mov.pred q2, 0; setp.lt.and.s32 q0|q1, 2, 1, !q2; selp.b32 r0, 1, 2, q1", 1},
         {"mov.pred q0, 1; mov.pred q1, 0; @q0 setp.lt.s32 q0|q1, 2, 1; selp.b32 r0, 1, 2, q1", 1},
         {"set.gt.f32.s32 r0, 2, 1", bits(1)},
         {"set.le.u32.f32 r0, 1.0, 1.0", ~0U},
         {"slct.b32.s32 r0, 1, 2, -1", 2},
         {"testp.subnormal.f32 q0, 0f00000001; selp.b32 r0, 1, 2, q0", 1},
         {"mov.b32 r0, 1; { bra end; add.u32 r0, r0, 1; end: } "
          "{ bra end; add.u32 r0, r0, 2; end: } add.u32 r0, r0, 4",
          5},
         {"mov.b32 r0, 1; mov.pred q0, 1; t: .branchtargets a, b; @q0 brx.idx r0, t; "
          "a: add.u32 r0, r0, 2; b: add.u32 r0, r0, 4",
          5}});
}

TEST_F(CpuInstruction, AddressSpaces) {
  check(
      {{".local .align 4 .b8 l[8]; st.local.u32 [l+4], 0x8000; mov.u64 d0, l; "
        "cvta.local.u64 d0, d0; ld.s8 r0, [d0+5]",
        -128U},
       {".shared .u32 s[2]; cvta.shared.u64 d0, s; st.u32 [d0+4], 9; cvta.to.shared.u64 d0, d0; "
        "cvt.u32.u64 r1, d0; ld.shared.u32 r0, [r1+4]",
        9},
       {".shared .u32 s; cvta.shared.u64 d0, s; isspacep.global q0, d0; selp.b32 r0, 1, 2, q0", 2},
       {"st.u32 [p], 3; atom.inc.u32 r1, [p], 3; red.dec.u32 [p], 8; ld.u32 r0, [p]", 8}});
}

TEST_F(CpuInstruction, ExitedThreadsAreNotAwaited) {
  const auto found = run(R"(mov.u32 r1, %tid.x; setp.ge.u32 q0, r1, 5; @q0 exit;
      bar.sync 0; redux.sync.add.u32 r0, r1, 31; activemask.b32 r2; mad.lo.u32 r0, r2, 100, r0)",
                         40);
  EXPECT_EQ(found[0], 31 * 100 + 10);
  EXPECT_EQ(found[4], found[0]);
}

TEST_F(CpuInstruction, SleepAdvancesTheClocks) {
  for (const char* clock : {"%globaltimer", "%clock64"}) {
    const auto found = run(text("mov.u64 d0, ", clock, "; nanosleep.u32 900000; mov.u64 d1, ",
                                clock, "; sub.u64 d0, d1, d0; cvt.u32.u64 r0, d0"),
                           64);
    for (const std::uint32_t nanoseconds : found) EXPECT_GE(nanoseconds, 900'000);
  }
}

}  // namespace
}  // namespace rgpu::cpu
