// The corners of single instructions. Expected values are worked out from the PTX manual's rules.
#include <bit>

#include "proto/base/text.hpp"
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

TEST_F(CpuInstruction, PackedIntegers) {
  check({{"dp2a.hi.s32.u32 r0, 0xFFFF0002, 0x03040000, 1", 1 + 2 * 4 - 3},
         {"vadd4.u32.u32.u32.sat r0, 0xFF010203, 0x01010101, 0", 0xFF02'0304},
         {"vsub2.s32.s32.s32.sat r0, 0x80000005, 0x00010007, 0", 0x8000'FFFE},
         {"vabsdiff4.u32.u32.u32.add r0, 0x01020304, 0x04030201, 10", 18},
         {"vavrg4.u32.u32.u32 r0, 0xFF01, 0xFF02, 0", 0xFF02},
         {"add.u16x2 r0, 0x0001FFFF, 0x00020002", 0x3'0001},
         {"max.s16x2 r0, 0xFFFF0005, 0x00020003", 0x2'0005},
         {"min.relu.s32 r0, -4, 3", 0},
         {"cvt.pack.sat.u8.s32.b32 r0, 300, -5, 0x1234", 0x1234'FF00},
         {"cvt.pack.sat.s16.s32 r0, -40000, 7", 0x8000'0007},
         {"szext.wrap.s32 r0, 0x80, 40", -128U},
         {"prmt.b32.f4e r0, 0x33221100, 0x77665544, 1", 0x4433'2211},
         {"prmt.b32.b4e r0, 0x33221100, 0x77665544, 0", 0x5566'7700}});
}

TEST_F(CpuInstruction, NarrowArithmetic) {
  check(
      {{"add.f16x2 r0, 0x3C004000, 0x3C00C000", 0x4000'0000},
       {"add.f16 r0, 0x6800, 0x3C00", 0x6800},  // 2049 is a tie
       {"add.sat.f16 r0, 0x3C00, 0x3C00", 0x3C00},
       {"mul.f16 r0, 0x0400, 0x3800", 0x0200},
       {"mul.ftz.f16 r0, 0x8400, 0x3800", 0x8000},
       {"mul.f16 r0, 0x7BFF, 0x4000", 0x7C00},
       {"sub.f16 r0, 0x7C00, 0x7C00", 0x7FFF},
       {"fma.rn.relu.bf16x2 r0, 0x4000C000, 0x40404040, 0", 0x40C0'0000},
       {"fma.rn.bf16 r0, 0x3F88, 0x3F88, 0x0080", 0x3F91},  // just above a tie
       {"neg.bf16 r0, 0x3F80", 0xBF80},
       {"max.f16 r0, 0x7FFF, 0x3C00", 0x3C00},
       {"max.NaN.f16 r0, 0x7FFF, 0x3C00", 0x7FFF},
       {"ex2.approx.f16 r0, 0x4200", 0x4800},
       {"setp.lt.f16x2 q0|q1, 0x3C004000, 0x40003C00; selp.b32 r0, 1, 0, q0; @q1 add.u32 r0, r0, 2",
        2},
       {"set.eq.f16x2.f16x2 r0, 0x3C000000, 0x3C000001", 0x3C00'0000},
       {"set.eq.u32.bf16x2 r0, 0x7FFF0000, 0x7FFF8000", 0xFFFF},
       {"st.u32 [p], 0x3C004000; red.add.noftz.f16x2 [p], 0x3C003C00; "
        "atom.add.noftz.f16 r1, [p], 0x3C00; ld.u32 r0, [p]",
        0x4000'4400}});
}

TEST_F(CpuInstruction, NarrowConversions) {
  check({{"cvt.rn.f16.f32 r0, 65519.0", 0x7BFF},
         {"cvt.rn.f16.f32 r0, 65520.0", 0x7C00},
         {"cvt.rz.f16.f64 r0, -1e30", 0xFBFF},
         {"cvt.rp.f16.f32 r0, 1e-30", 1},
         {"cvt.rn.f16.f32 r0, -0.0", 0x8000},
         {"cvt.rm.f16.s32 r0, -2049", 0xE801},
         {"cvt.rn.bf16x2.f32 r0, 1.0, -2.0", 0x3F80'C000},
         {"cvt.f32.f16 r0, 1", bits(0x1p-24)},
         {"cvt.f32.bf16 r0, 0xFF80", 0xFF80'0000},
         {"cvt.rni.s32.f16 r0, 0xC100", -2U},
         {"cvt.rpi.f16.f16 r0, 0x3D00", 0x4000},
         {"cvt.rna.tf32.f32 r0, 0f3F801000", 0x3F80'2000},
         {"cvt.rn.satfinite.e4m3x2.f32 r0, 1000.0, -1.0", 0x7EB8},
         {"cvt.rn.f16x2.e5m2x2 r0, 0x7C3C", 0x7C00'3C00}});
}

TEST_F(CpuInstruction, VectorsAndAsynchronousCopies) {
  check({{".shared .align 8 .f32 s[2]; st.shared.v2.f32 [s], {1.0, 2.0}; "
          "atom.shared.v2.f32.add {f0, f1}, [s], {4.0, 8.0}; ld.shared.f32 f2, [s+4]; "
          "add.f32 r0, f1, f2",
          bits(12)},
         {".local .align 32 .u32 l[8]; st.local.v8.u32 [l], {1, 2, 3, 4, 5, 6, 7, 8}; "
          "ld.local.u32 r0, [l+24]",
          7},
         {".shared .u32 s; st.u32 [p], 0x44332211; cp.async.ca.shared.global [s], [p], 4, 3; "
          "cp.async.commit_group; cp.async.wait_group 0; ld.shared.u32 r0, [s]",
          0x33'2211},
         {".shared .u32 s; st.shared.u32 [s], 9; mov.pred q0, 1; "
          "cp.async.ca.shared.global [s], [0], 4, q0; ld.shared.u32 r0, [s]",
          0}});
}

// The last thread starts the copy, so the others must wait for it.
TEST_F(CpuInstruction, ABarrierInMemoryCountsArrivalsAndBytes) {
  const auto found = run(R"(.shared .align 16 .u32 s[4]; .shared .u64 m; mov.u32 r1, %tid.x;
      setp.eq.u32 q0, r1, 3; @q0 mbarrier.init.shared.b64 [m], 4; bar.sync 0;
      @!q0 mbarrier.arrive.shared.b64 d0, [m];
      @q0 mbarrier.arrive.expect_tx.release.cta.shared::cta.b64 d0, [m], 16;
      @q0 nanosleep.u32 1000; @q0 st.v4.u32 [p], {5, 6, 7, 8};
      @q0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [s], [p], 16, [m];
      again: mbarrier.try_wait.shared.b64 q1, [m], d0; @!q1 bra again;
      mov.u32 r2, s; mad.lo.u32 r2, r1, -4, r2; ld.shared.u32 r0, [r2+12];
      mbarrier.test_wait.parity.shared.b64 q1, [m], 1; @q1 trap)",
                         4);
  EXPECT_EQ(found, (std::vector{8U, 7U, 6U, 5U}));
}

TEST_F(CpuInstruction, MatricesOfAWarp) {
  // Element (row, column) is 8 * row + column, and comes back transposed.
  const auto moved = run(R"(.shared .align 16 .b16 s[64]; mov.u32 r1, %tid.x;
      mad.lo.u32 r2, r1, 0x20002, 0x10000; mov.u32 r3, s; mad.lo.u32 r3, r1, 16, r3;
      stmatrix.sync.aligned.m8n8.x1.shared.b16 [r3], {r2};
      ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {r0}, [r3])",
                         32);
  const auto transposed = run(R"(mov.u32 r1, %tid.x; mad.lo.u32 r0, r1, 0x20002, 0x10000;
      movmatrix.sync.aligned.m8n8.trans.b16 r0, r0)",
                              32);
  EXPECT_EQ(transposed, moved);
  // Each row of A is 1, 2, 3, 4, and B(k, column) is 4 * column + k.
  const auto product = run(R"(mov.u32 r1, %tid.x; cvt.rn.f32.u32 f1, r1; and.b32 r1, r1, 3;
      add.u32 r1, r1, 1; cvt.rn.f32.u32 f0, r1; mov.f32 f2, 100.0;
      mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 {f0, f1, f2, f3}, {f0, f0}, {f1},
          {f2, f2, f2, f2};
      cvt.rni.u32.f32 r0, f3)",
                           32);
  for (unsigned lane = 0; lane < 32; ++lane) {
    const unsigned first = lane % 4 * 16 + lane / 4;
    EXPECT_EQ(moved[lane], first | (first + 8) << 16);
    EXPECT_EQ(product[lane], 100 + 20 + 40 * (lane % 4 * 2 + 1));
  }
  EXPECT_EQ(run("elect.sync r0|q0, -1; @q0 mov.u32 r0, 7", 2), (std::vector{7U, 0U}));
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

TEST_F(CpuInstruction, AShuffleFromAnAbsentLaneGivesZero) {
  const std::string own = "mov.u32 r1, %tid.x; add.u32 r1, r1, 10; ";
  EXPECT_EQ(run(own + "shfl.sync.down.b32 r0, r1, 1, 31, 3", 2), (std::vector{11U, 0U}));
  EXPECT_EQ(run(own + "shfl.sync.up.b32 r0, r1, 1, 0, 3", 2), (std::vector{10U, 10U}));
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
