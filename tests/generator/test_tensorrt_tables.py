"""write_table.py against what the compiler lays out, its refusals, and the shipped tables."""

import re
import sys
from dataclasses import dataclass, field

import pytest
from support.tree import run, tree_under_test

INSTALLED = tree_under_test().root / "lib/rgpu/tensorrt"
TABLES = sorted((INSTALLED / "tables").glob("*.txt"))

# Invented, in TensorRT's manner: a wrapper reaches its methods through a part.
PARTS = """
#pragma once
#include <cstdint>
namespace nvinfer1 {
enum class LayerType : int32_t { kBLUR, kSOFT_FOCUS = 7 };
struct Range { int64_t first; int32_t step; };
struct Score { uint64_t hash; float time; };
struct Point { float x, y; double z; };
struct Box { int64_t sides[3]; };
struct Weights { void const* values; int64_t count; };
namespace apiv {
class VRoot { public: virtual ~VRoot() noexcept = default; };
class VLayer : public VRoot {
 public:
  virtual void resize(int32_t) noexcept = 0;
  virtual LayerType getType() const noexcept = 0;
  void notVirtual() noexcept;
  virtual void resize(Box const&) noexcept = 0;
  virtual void resize(int32_t) const noexcept = 0;
  virtual void setWeights(Weights) noexcept = 0;
};
class VSoftFocusLayer : public VRoot { public: virtual void setRadius(float) noexcept = 0; };
}}
"""

INTERFACES = """
#include "NvInferImpl.h"
#define NV_TENSORRT_MAJOR 12
#define NV_TENSORRT_MINOR 3
#define NV_TENSORRT_PATCH 4
namespace nvinfer1 {
class ILayer { protected: virtual ~ILayer() noexcept = default; apiv::VLayer* mLayer; };
class ISoftFocusLayer : public ILayer { protected: apiv::VSoftFocusLayer* mImpl; };
class IFilter {
 public:
  virtual IFilter* clone() const noexcept = 0;
  virtual void feed(char const*) noexcept = 0;
  virtual ~IFilter() noexcept = default;
  virtual void feed(Range const*) noexcept = 0;
};
class IFilterExt : public IFilter {
 public:
  virtual void feed(Box const*) noexcept = 0;
  ~IFilterExt() noexcept override = default;
  IFilterExt* clone() const noexcept override = 0;
  void feed(char const*) noexcept override {}
  virtual void flush() noexcept = 0;
};
class IFinalFilter : public IFilterExt {};
class IMeter {
 public:
  virtual Range range() const noexcept { return {1, 2}; }
  virtual Score score() const noexcept { return {3, 4}; }
  virtual Point point() const noexcept { return {5, 6, 7}; }
  virtual ~IMeter() noexcept = default;
  virtual Box box() const noexcept { return {{8, 9, 10}}; }
};
}
"""

PARSER = "namespace nvonnxparser { class IParser { public: virtual bool parse() = 0; }; }"

PROBE = """
#include <bit>
#include <cstdio>
#include <cstring>
#include <typeinfo>
#include "NvInfer.h"
using namespace nvinfer1;
using namespace apiv;
using i32 = int32_t;
using f32 = float;

// A pointer to a virtual method holds one more than its offset in the virtual table.
template <class Method> long slot_of(Method method) {
  struct Words { long offset, adjustment; };
  return std::bit_cast<Words>(method).offset / 8;
}

template <class Result, class... Arguments>
Result call(void* object, int slot, Arguments... arguments) {
  return (*static_cast<Result (***)(Arguments...)>(object))[slot](arguments...);
}

template <class Value, class Registers> Value from(Registers registers) {
  return std::bit_cast<Value>(registers);
}

struct Loud : IMeter {
  ~Loud() override { std::printf("destroyed "); }
  static void operator delete(void*) { std::printf("freed "); }
};
"""


@dataclass
class Class:
    size: int
    mangled: str
    traits: dict
    parts: dict = field(default_factory=dict)
    slots: dict = field(default_factory=dict)


class Table:
    def __init__(self, path):
        self.structs, self.classes = {}, {}
        form, self.release, *lines = path.read_text().splitlines()
        assert form == ("format 2" if " ?" in path.read_text() else "format 1")
        for line in lines:
            match line.split():
                case ["struct", name, size, *passing]:
                    self.structs[name] = (int(size), passing)
                case ["class", name, size, mangled, *traits]:
                    traits = dict(trait.partition("=")[::2] for trait in traits)
                    last = self.classes[name] = Class(int(size), mangled, traits)
                case ["part", offset, *kind]:
                    last.parts[int(offset)] = " ".join(kind)
                case [slot, *declaration]:
                    last.slots[int(slot)] = " ".join(declaration)

    def lineage(self, name):
        base = self.classes[name].traits.get("base")
        return [*(self.lineage(base) if base else []), name]


def write_table(folder, *flags, **headers):
    for name, text in headers.items():
        (folder / f"{name}.h").write_text(text)
    script = INSTALLED / "write_table.py"
    return run([sys.executable, "-B", script, folder, folder / "tables", *flags])


@pytest.fixture(scope="module")
def include(tmp_path_factory):
    return tmp_path_factory.mktemp("include")


@pytest.fixture(scope="module")
def table(include):
    result = write_table(include, NvInferImpl=PARTS, NvInfer=INTERFACES)
    assert result.stdout == f"{include}/tables/12.3.4.txt\n", result.stderr
    assert "ONNX will not be served" in result.stderr
    return Table(include / "tables/12.3.4.txt")


def compiled(include, statements):
    """What a program prints that the compiler builds from the same headers."""
    source = PROBE + "int main() {" + "\n".join(statements) + "}"
    flags = ["-std=c++20", "-w", "-fno-access-control", f"-I{include}", "-o", include / "probe"]
    result = run(["c++", *flags, "-xc++", "-"], input=source)
    assert result.returncode == 0, result.stderr
    return run([include / "probe"], check=True).stdout


def test_slots_and_layouts_are_the_compilers(include, table):
    statements, expected = [], []
    for name, found in table.classes.items():
        statements.append(f'printf("%zu %s\\n", sizeof({name}), typeid({name}).name());')
        expected.append(f"{found.size} {found.mangled}")
        for offset, kind in found.parts.items():
            member = "mLayer" if kind == "VLayer*" else "mImpl"
            statements.append(f'printf("{kind} %zu\\n", __builtin_offsetof({name}, {member}));')
            expected.append(f"{kind} {offset}")
        for slot, declaration in found.slots.items():
            if parts := re.fullmatch(r"(\w+)(\(.*) -> (.*)", declaration):
                method, parameters, result = parts.groups()
                parameters = parameters.replace("other", "Weights")
                kind = f"{result.replace('enum', 'LayerType')} ({name}::*){parameters}"
                pointer = f"static_cast<{kind}>(&{name}::{method})"
                statements.append(f'printf("{name} {declaration} %ld\\n", slot_of({pointer}));')
                expected.append(f"{name} {declaration} {slot}")
    assert compiled(include, statements).splitlines() == expected
    assert {name: len(found.slots) for name, found in table.classes.items()} == {
        "VRoot": 1,
        "VLayer": 5,
        "VSoftFocusLayer": 1,
        "ILayer": 1,
        "ISoftFocusLayer": 0,
        "IFilter": 4,
        "IFilterExt": 2,
        "IFinalFilter": 0,
        "IMeter": 5,
    }


def test_a_call_made_as_the_table_says_gets_the_result(include, table):
    slots = table.classes["IMeter"].slots
    slot = {declaration.split()[-1]: number for number, declaration in slots.items()}
    statements = ["Loud meter;"]
    for name, (size, passing) in table.structs.items():
        statements.append(f"static_assert(sizeof({name}) == {size}); {name} the{name}{{}};")
        if passing == ["memory"]:
            statements.append(f"call<void>(&meter, {slot[name]}, &the{name}, &meter);")
        else:
            first, second = ({"integer": "long", "sse": "double"}[word] for word in passing)
            registers = f"struct In{name} {{ {first} a; {second} b; }};"
            result = f"call<In{name}>(&meter, {slot[name]}, &meter)"
            statements.append(f"{registers} the{name} = from<{name}>({result});")
    statements += [
        'printf("%ld %d %lu %g ", theRange.first, theRange.step, theScore.hash, theScore.time);',
        'printf("%g %g %g %ld\\n", thePoint.x, thePoint.y, thePoint.z, theBox.sides[2]);',
        *(
            f'{{ auto* m = new Loud; call<void>(m, {slot["~"] + n}, m); puts(""); }}'
            for n in (0, 1)
        ),
    ]
    lines = compiled(include, statements).splitlines()
    assert lines[:3] == ["1 2 3 4 5 6 7 10", "destroyed ", "destroyed freed "]


def test_what_a_table_says_beside_the_slots(table):
    assert table.release == "release 12.3.4"
    assert table.classes["ISoftFocusLayer"].traits == {"base": "ILayer", "kind": "7"}
    assert table.classes["ISoftFocusLayer"].parts == {16: "VSoftFocusLayer*"}
    assert table.classes["IFilterExt"].traits == {"base": "IFilter", "deletable": ""}
    assert table.classes["IFinalFilter"].traits == {"base": "IFilterExt", "deletable": ""}


def test_a_known_struct_with_another_layout_is_not_taken_for_it(table):
    assert "setWeights(other) -> void" in table.classes["VLayer"].slots.values()


@pytest.mark.parametrize("name", ["NvOnnxParser", "Elsewhere"])
def test_the_parsers_header_is_found_or_named(tmp_path, name):
    flags = ["--parser-header", tmp_path / "Elsewhere.h"] if name == "Elsewhere" else []
    result = write_table(tmp_path, *flags, NvInferImpl=PARTS, NvInfer=INTERFACES, **{name: PARSER})
    assert (result.returncode, result.stderr) == (0, "")
    assert Table(tmp_path / "tables/12.3.4.txt").classes["IParser"].slots == {0: "parse() -> bool"}


@pytest.mark.parametrize(
    ("headers", "words"),
    [
        ({}, "has no NvInferImpl.h. Name the folder"),
        ({"NvInferImpl": PARTS}, "'NvInfer.h' file not found"),
        ({"NvInferImpl": PARTS.replace("Box const&", "Bxo"), "NvInfer": INTERFACES}, "Bxo"),
        (
            {"NvInferImpl": PARTS, "NvInfer": INTERFACES.replace("MAJOR 12", "MAJOR 8")},
            "TensorRT 8.3.4; rgpu serves 10 and later",
        ),
    ],
    ids=["no headers", "a missing header", "a broken header", "release 8"],
)
def test_headers_that_cannot_be_served_give_no_table(tmp_path, headers, words):
    result = write_table(tmp_path, **headers)
    assert result.returncode == 1
    assert result.stderr.startswith("no table was written: ") and words in result.stderr
    assert not (tmp_path / "tables").exists()


def test_both_major_releases_have_tables():
    assert {"10", "11"} <= {path.name.partition(".")[0] for path in TABLES}


@pytest.mark.parametrize("path", TABLES, ids=lambda path: path.stem)
def test_a_shipped_table_is_whole(path):
    table = Table(path)
    assert table.release == f"release {path.stem}"
    assert {"IRuntime", "IBuilder", "IParser", "IParserRefitter"} <= set(table.classes)

    for name, found in table.classes.items():
        family = [table.classes[owner] for owner in table.lineage(name)]
        slots = [slot for owner in family for slot in owner.slots]
        slots += [n + 1 for owner in family for n, text in owner.slots.items() if text == "~"]
        assert sorted(slots) == list(range(len(slots))), name
        offsets = [offset for owner in family for offset in owner.parts]
        assert offsets == list(range(8, found.size, 8)), name

    bases = {found.traits.get("base") for found in table.classes.values()}
    layers = [name for name in table.classes if "ILayer" in table.lineage(name)]
    kinds = {name: table.classes[name].traits.get("kind") for name in layers if name not in bases}
    assert len(kinds) > 40
    assert [name for name, kind in kinds.items() if kind is None] == []
    assert len(set(kinds.values())) == len(kinds)
