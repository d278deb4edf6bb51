#include <gtest/gtest.h>
#include <sys/mman.h>

#include "client/call/handle_table.hpp"
#include "client/call/precedents.hpp"
#include "client/memory/address_space.hpp"
#include "client/memory/ranges.hpp"

namespace rgpu::client {
namespace {

HandleId add(HandleTable& table, Kind kind, HandleId context = 0, HandleId owner = 0) {
  Object& object = table.add(std::make_unique<Object>());
  object.kind = kind;
  object.context = context;
  table.set_owner(object, owner);
  return object.id;
}

TEST(HandleTable, AReusedSlotHasANewId) {
  HandleTable table;
  const HandleId first = add(table, Kind::kEvent);
  table.erase(first);
  const HandleId second = add(table, Kind::kEvent);
  table.erase(first);
  EXPECT_GE(first, kFirstHandle);
  EXPECT_EQ(table.find(first, Kind::kEvent), nullptr);
  EXPECT_NE(table.find(second, Kind::kEvent), nullptr);
  EXPECT_EQ(table.find(second, Kind::kStream), nullptr);
}

TEST(HandleTable, ObjectsEndWithTheirOwners) {
  HandleTable table;
  const HandleId context = add(table, Kind::kContext);
  const HandleId module = add(table, Kind::kModule, context);
  const HandleId function = add(table, Kind::kFunction, context, module);
  const HandleId event = add(table, Kind::kEvent, context);
  table.erase(module);
  EXPECT_EQ(table.find(function, Kind::kFunction), nullptr);
  EXPECT_NE(table.find(event, Kind::kEvent), nullptr);
  table.erase(context);
  EXPECT_EQ(table.find(event, Kind::kEvent), nullptr);
}

TEST(HandleTable, TheWorkersObjectsEndWithTheirOwnersOwner) {
  std::vector<HandleId> ended;
  HandleTable table(0, [&](const Object& object) { ended.push_back(object.id); });
  const HandleId graph = add(table, Kind::kGraph);
  const HandleId node = add(table, Kind::kGraphNode, 0, graph);
  const HandleId child = kFirstHandle | kWorkersId;
  table.set_owner(table.adopt(child, std::make_unique<Object>()), node);
  EXPECT_THROW(table.adopt(child, std::make_unique<Object>()), ProtocolError);
  EXPECT_THROW(table.adopt(node, std::make_unique<Object>()), ProtocolError);
  table.erase(graph);
  EXPECT_EQ(table.find(child), nullptr);
  EXPECT_EQ(ended, (std::vector{child, node, graph}));
}

TEST(HandleTable, GenerationsWrapWithoutMakingANullHandle) {
  HandleTable table(0x7fffffff);
  EXPECT_GE(add(table, Kind::kEvent), kFirstHandle);
}

TEST(Ranges, FindsByAnySharedByte) {
  Ranges ranges;
  ranges.add({.base = 100, .size = 10});
  EXPECT_EQ(ranges.find(99), nullptr);
  EXPECT_EQ(ranges.find(110), nullptr);
  EXPECT_NE(ranges.find(50, 51), nullptr);
  EXPECT_TRUE(ranges.find(109)->holds(109, 1));
  EXPECT_FALSE(ranges.find(109)->holds(109, 2));
  EXPECT_FALSE(ranges.find(109)->holds(109, SIZE_MAX));
}

TEST(Precedents, KeepNoAnswerThatCrossedAChange) {
  Precedents precedents;
  Scope scope;
  const int first = 1;
  const int second = 2;
  precedents.keep({scope, bytes_of(first)}, bytes_of(10));
  EXPECT_EQ(precedents.find({scope, bytes_of(first)}).answer, as_text(bytes_of(10)));
  const CallKey asked(scope, bytes_of(second));
  scope.forget();
  precedents.keep(asked, bytes_of(20));
  EXPECT_FALSE(precedents.find({scope, bytes_of(first)}).answer);
  EXPECT_FALSE(precedents.find({scope, bytes_of(second)}).answer);
}

TEST(Precedents, ScopesKeepEqualBytesApart) {
  Precedents precedents;
  const Scope one;
  Scope other;
  precedents.keep({one, bytes_of(1)}, bytes_of(10));
  EXPECT_FALSE(precedents.find({other, bytes_of(1)}).answer);
  other.forget();
  EXPECT_TRUE(precedents.find({one, bytes_of(1)}).answer);
}

TEST(Precedents, PastTheLimitOnlyWhatIsUnusedIsDropped) {
  Precedents precedents;
  const Scope scope;
  const std::array<std::byte, 4096> answer{};
  precedents.keep({scope, bytes_of(-1)}, bytes_of(10));
  precedents.keep({scope, bytes_of(-2)}, bytes_of(20));
  const KeyId used = precedents.find({scope, bytes_of(-1)}).id;
  const KeyId unused = precedents.find({scope, bytes_of(-2)}).id;
  for (std::size_t key = 0; key < Precedents::kMaxBytes / answer.size(); ++key) {
    precedents.keep({scope, bytes_of(key)}, answer);
    ASSERT_EQ(precedents.find({scope, bytes_of(-1)}).id, used);
  }
  EXPECT_EQ(precedents.find({scope, bytes_of(-1)}).answer, as_text(bytes_of(10)));
  EXPECT_FALSE(precedents.find({scope, bytes_of(-2)}).answer);
  EXPECT_NE(precedents.find({scope, bytes_of(-2)}).id, unused);
}

constexpr std::uint64_t kMiB = 1 << 20;

// An aligned stretch of addresses that nothing uses.
std::uint64_t find_hole() {
  void* probe = mmap(nullptr, 64 * kMiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  munmap(probe, 64 * kMiB);
  return (address_of(probe) / kMiB + 1) * kMiB;
}

bool is_mapped(std::uint64_t address) {
  unsigned char resident = 0;
  return mincore(reinterpret_cast<void*>(address), 1, &resident) == 0;
}

TEST(AddressSpace, ClaimsWhatLiesOutsideTheWindow) {
  const std::uint64_t hole = find_hole();
  AddressSpace space;
  space.reserve_window(hole + 4 * kMiB, kMiB);
  EXPECT_TRUE(space.claim(hole + kMiB + 512, 512));
  EXPECT_FALSE(space.is_device(hole));
  EXPECT_TRUE(space.claim(hole, 8 * kMiB));
  for (std::uint64_t at = hole; at < hole + 8 * kMiB; at += kMiB / 4) {
    EXPECT_TRUE(space.is_device(at) && is_mapped(at));
  }
  EXPECT_FALSE(space.is_device(hole + 8 * kMiB));
  space.release();
  EXPECT_FALSE(is_mapped(hole) || is_mapped(hole + 4 * kMiB));
}

TEST(AddressSpace, NeverTakesTheProgramsMemory) {
  const std::vector<char> own(kMiB, 'x');
  AddressSpace space;
  space.reserve_window(address_of(own.data()) / 4096 * 4096, 4096);
  EXPECT_FALSE(space.claim(address_of(own.data()), own.size()));
  EXPECT_FALSE(space.is_device(address_of(own.data())));
  EXPECT_EQ(own.front(), 'x');
}

}  // namespace
}  // namespace rgpu::client
