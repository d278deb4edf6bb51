// TensorRT's tables with the notes applied, and the calls that are made from them.

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "proto/api/tensorrt/facade.hpp"
#include "proto/api/tensorrt/interface.hpp"

namespace rgpu::trt {
namespace {

const std::filesystem::path kData = RGPU_TENSORRT_DATA;

std::string contents_of(const std::filesystem::path& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

TEST(TensorRtTables, InferenceIsServedInFullAndNearlyAllTheRest) {
  int releases = 0;
  for (const auto& file : std::filesystem::directory_iterator(kData / "tables")) {
    const Interface interface(contents_of(file), contents_of(kData / "notes.txt"));
    double others = 0;
    double served = 0;
    double unconfirmed = 0;  // only in a table that was made from bindings
    for (const Plan& plan : interface.plans()) {
      const std::string type = plan.title.substr(0, plan.title.find(':'));
      if (!plan.method.is_confirmed) {
        EXPECT_NE(plan.refusal.find("do not confirm"), std::string::npos) << plan.title;
        ++unconfirmed;
      } else if (type == "IRuntime" || type == "ICudaEngine" || type == "IExecutionContext" ||
                 plan.method.owner == nullptr || interface.traits(*plan.method.owner).is_callback) {
        EXPECT_EQ(plan.refusal, "") << plan.title << " in " << file;
      } else if (plan.method.name != "~") {
        ++others;
        served += plan.refusal.empty() ? 1 : 0;
      }
    }
    EXPECT_GE(served, 0.95 * others) << file;
    EXPECT_LE(unconfirmed, 0.08 * others) << file;
    ++releases;
  }
  EXPECT_GE(releases, 26);
}

constexpr std::string_view kSmallTable = R"(format 1
release 10.0.0
struct Dims64 72 memory
struct Pair 16 integer sse
class IThing 8 N4test6IThingE deletable
0 ~
2 mix(i32, f32, i64, i64, i64, f64, i64, Dims64, bool) const -> Dims64
3 pair(u64) -> Pair
4 takes(f32 const*, i32) -> void
)";

TEST(TensorRtTables, ADamagedOneIsRefused) {
  const std::map<std::string_view, std::string_view> damage{
      {"format 1", "format 3"}, {"3 pair", "4 pair"},        {"72 memory", "72 sse"},
      {" -> Pair", ""},         {"deletable", "base=IGone"}, {"void\n", "vo"}};
  for (const auto& [good, bad] : damage) {
    std::string table(kSmallTable);
    EXPECT_THROW(Table(table.replace(table.find(good), good.size(), bad)), BadTable) << bad;
  }
}

TEST(TensorRtTables, APointerIsServedOnlyWithANoteThatFits) {
  const auto is_served = [](const char* notes) {
    return Interface(kSmallTable, notes).plans().back().refusal.empty();
  };
  EXPECT_TRUE(is_served("IThing::takes 0=in:1"));
  for (const char* notes : {"", "IThing::takes 0=bytes:1", "IThing::takes 0=in:2",
                            "IThing::takes 0=in:1 2=address", "IThing::takes 0=in:1 new-word"}) {
    EXPECT_FALSE(is_served(notes)) << notes;
  }
}

}  // namespace
}  // namespace rgpu::trt

namespace test {

struct Pair {
  std::uint64_t integer;
  float real;
};

struct IThing {
  virtual ~IThing() = default;
  virtual rgpu::trt::Dims mix(int, float, long, long, long, double, long, rgpu::trt::Dims,
                              bool) const = 0;
  virtual Pair pair(std::uint64_t) = 0;
};

namespace {

using namespace rgpu::trt;

struct Thing : IThing {
  Dims mix(int a, float b, long c, long d, long e, double f, long g, Dims h,
           bool i) const override {
    return {i ? a : 0, {static_cast<long>(b), c, d, e, static_cast<long>(f), g, h.sizes[7]}};
  }
  Pair pair(std::uint64_t value) override { return {value + 1, 2.5F}; }
};

// The compiler's caller reaches the compiler's callee through a facade, a frame and invoke().
TEST(TensorRtCalls, ArgumentsAndResultsKeepTheirPlaces) {
  static const Table table(kSmallTable);
  static Thing real;
  set_handler([](std::size_t number, Frame& frame) {
    const Method& method = table.methods()[number];
    std::array<Word, kMaxStackWords> stack{};
    Frame onward{{frame.integers[0]}, {}, stack.data()};
    onward.set(method.self, &real);
    for (const Parameter& parameter : method.parameters) {
      std::memcpy(onward.at(parameter.place), frame.at(parameter.place),
                  table.layout_of(parameter.type).value_or(ResultPlace()).size);
    }
    invoke(function_of(method, &real), onward, method.result_place);
    Dims result;
    onward.get_result(method.result_place, &result);
    frame.set_result(method.result_place, &result);
  });
  Vtables vtables(table);
  Facade facade(vtables, table.classes()[0]);
  auto* thing = static_cast<IThing*>(facade.address());

  const Dims mixed = thing->mix(1, 2, 3, 4, 5, 6, 7, {8, {0, 0, 0, 0, 0, 0, 0, 8}}, true);
  EXPECT_EQ(mixed.rank, 1);
  EXPECT_EQ(mixed.sizes, (std::array<std::int64_t, 8>{2, 3, 4, 5, 6, 7, 8}));
  EXPECT_EQ(thing->pair(41).integer, 42U);
  EXPECT_EQ(thing->pair(0).real, 2.5F);
  EXPECT_EQ(dynamic_cast<Thing*>(thing), nullptr);
}

}  // namespace
}  // namespace test
