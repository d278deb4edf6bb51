#include "shim/tensorrt/files.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include "proto/base/fd.hpp"

namespace rgpu::shim::tensorrt {
namespace {

enum class OnnxMessage { kModel, kFunction, kGraph, kNode, kAttribute, kSparse, kTensor, kEntry };

struct Field {
  OnnxMessage in;
  std::uint32_t number;
  OnnxMessage type;
};

// The fields of onnx.proto that lead to a tensor's external_data.
constexpr Field kWays[] = {{OnnxMessage::kModel, 7, OnnxMessage::kGraph},
                           {OnnxMessage::kModel, 25, OnnxMessage::kFunction},
                           {OnnxMessage::kFunction, 7, OnnxMessage::kNode},
                           {OnnxMessage::kFunction, 11, OnnxMessage::kAttribute},
                           {OnnxMessage::kGraph, 1, OnnxMessage::kNode},
                           {OnnxMessage::kGraph, 5, OnnxMessage::kTensor},
                           {OnnxMessage::kGraph, 15, OnnxMessage::kSparse},
                           {OnnxMessage::kNode, 5, OnnxMessage::kAttribute},
                           {OnnxMessage::kAttribute, 5, OnnxMessage::kTensor},
                           {OnnxMessage::kAttribute, 10, OnnxMessage::kTensor},
                           {OnnxMessage::kAttribute, 6, OnnxMessage::kGraph},
                           {OnnxMessage::kAttribute, 11, OnnxMessage::kGraph},
                           {OnnxMessage::kAttribute, 22, OnnxMessage::kSparse},
                           {OnnxMessage::kAttribute, 23, OnnxMessage::kSparse},
                           {OnnxMessage::kSparse, 1, OnnxMessage::kTensor},
                           {OnnxMessage::kSparse, 2, OnnxMessage::kTensor},
                           {OnnxMessage::kTensor, 13, OnnxMessage::kEntry}};

constexpr int kMaxDepth = 100;  // as protobuf's own

std::uint64_t varint(Reader& in) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const auto byte = in.get<std::uint8_t>();
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) break;
  }
  return value;
}

void search(Reader in, OnnxMessage type, int depth, std::set<std::string>& found) {
  std::array<std::string_view, 3> entry;  // by field number: the key is 1, and the value 2
  while (!in.done() && depth < kMaxDepth) {
    const std::uint64_t tag = varint(in);
    const std::uint64_t number = tag / 8;
    if (tag % 8 == 0) {
      varint(in);
    } else if (tag % 8 == 1 || tag % 8 == 5) {
      in.take(tag % 8 == 1 ? 8 : 4);
    } else if (tag % 8 == 2) {
      const Bytes contents = in.take(varint(in));
      if (type == OnnxMessage::kEntry && number < entry.size()) entry[number] = as_text(contents);
      for (const Field& way : kWays) {
        if (way.in == type && way.number == number) {
          search(Reader(contents), way.type, depth + 1, found);
        }
      }
    } else {
      return;
    }
  }
  if (entry[1] == "location") found.emplace(entry[2]);
}

}  // namespace

File::File(const std::string& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat facts {};
  if (!file || fstat(file.get(), &facts) != 0 || !S_ISREG(facts.st_mode)) return;
  void* memory = mmap(nullptr, facts.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (memory != MAP_FAILED) bytes_ = bytes_at(memory, facts.st_size);
  is_open_ = memory != MAP_FAILED || facts.st_size == 0;
}

File::~File() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

std::set<std::string> external_files(Bytes model) {
  std::set<std::string> found;
  try {
    search(Reader(model), OnnxMessage::kModel, 0, found);
  } catch (const ProtocolError&) {
    return {};
  }
  return found;
}

}  // namespace rgpu::shim::tensorrt
