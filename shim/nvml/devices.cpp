// Device handles. They are looked up among the lease's devices, so no other can be named.

#include <strings.h>

#include <cstdio>

#include "generated/nvml_queries.hpp"
#include "proto/base/uuid.hpp"
#include "shim/nvml/forward.hpp"

namespace rgpu::nvml {
namespace {

// nvmlUUID_t.
struct AnyUuid {
  enum Type : std::uint32_t { kText = 1, kBinary = 2 };

  std::uint32_t version;
  Type type;
  std::array<char, 41> value;
};

template <class Matches>
void* find_device(Session& session, Matches matches) {
  for (std::uint32_t index = 0; index < session.device_count(); ++index) {
    if (matches(session.device_at(index))) return session.device_at(index);
  }
  throw Failure{kNotFound};
}

// A device that has no such text is not the one.
Result find_by_text(const monitor::Query& query, const char* wanted, void** device) {
  return enter([&](Session& session) {
    require(wanted != nullptr && device != nullptr);
    *device = find_device(session, [&](void* candidate) {
      std::array<char, 96> own{};
      try {
        forward(session, query, {{candidate, own.data(), unsigned{own.size()}}});
      } catch (const Failure& failure) {
        if (failure.result != kNotSupported) throw;
        return false;
      }
      return strcasecmp(own.data(), wanted) == 0;
    });
  });
}

// [DOMAIN:]BUS:DEVICE[.FUNCTION], in hexadecimal.
PciInfo parse_bus_id(const char* id) {
  PciInfo place{};
  if (std::sscanf(id, "%8x:%2x:%2x", &place.domain, &place.bus, &place.device) != 3) {
    place.domain = 0;
    require(std::sscanf(id, "%2x:%2x", &place.bus, &place.device) == 2);
  }
  return place;
}

}  // namespace

extern "C" {

int nvmlDeviceGetCount_v2(unsigned* count) {
  return enter([&](Session& session) { required(count) = session.device_count(); });
}

int nvmlDeviceGetIndex(void* device, unsigned* index) {
  return enter([&](Session& session) { required(index) = session.index_of(device); });
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) {
  return enter([&](Session& session) { required(device) = session.device_at(index); });
}

int nvmlDeviceGetHandleBySerial(const char* serial, void** device) {
  return find_by_text(monitor::nvmlDeviceGetSerial, serial, device);
}

int nvmlDeviceGetHandleByUUID(const char* uuid, void** device) {
  return find_by_text(monitor::nvmlDeviceGetUUID, uuid, device);
}

int nvmlDeviceGetHandleByUUIDV(const AnyUuid* uuid, void** device) {
  std::string words;
  const Result result = enter([&](Session&) {
    require(required(uuid).version == (1U << kVersionShift | sizeof *uuid),
            kArgumentVersionMismatch);
    require(uuid->type == AnyUuid::kText || uuid->type == AnyUuid::kBinary);
    words = uuid->type == AnyUuid::kText ? std::string(uuid->value.data(), uuid->value.size())
                                         : "GPU-" + uuid_digits(uuid->value.data());
  });
  return result != kSuccess ? result
                            : find_by_text(monitor::nvmlDeviceGetUUID, words.c_str(), device);
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* id, void** device) {
  return enter([&](Session& session) {
    require(id != nullptr && device != nullptr);
    const PciInfo wanted = parse_bus_id(id);
    *device = find_device(session, [&](void* candidate) {
      PciInfo own{};
      forward(session, monitor::nvmlDeviceGetPciInfo_v3, {{candidate, &own}});
      return own.domain == wanted.domain && own.bus == wanted.bus && own.device == wanted.device;
    });
  });
}

// The older forms leave out devices that the caller may not use, and a lease has none.
int nvmlDeviceGetCount(unsigned* count) { return nvmlDeviceGetCount_v2(count); }

int nvmlDeviceGetHandleByIndex(unsigned index, void** device) {
  return nvmlDeviceGetHandleByIndex_v2(index, device);
}

int nvmlDeviceGetHandleByPciBusId(const char* id, void** device) {
  return nvmlDeviceGetHandleByPciBusId_v2(id, device);
}
}

}  // namespace rgpu::nvml
