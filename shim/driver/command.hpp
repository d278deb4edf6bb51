// Encodes one remote call, decides whether it must wait, and decodes its outputs. The generated
// code calls one method per parameter; server/worker/request.hpp has its mirror image.
#pragma once

#include "generated/call_numbers.hpp"
#include "shim/driver/call.hpp"

namespace rgpu::shim {

enum class After : std::uint8_t { kNone = 0, kAll = kGroupAll, kMemory = kGroupMemory };

class Command {
 public:
  Command(Call& call, CallNumber number, After after);
  Command(const Command&) = delete;
  ~Command();

  void frees() { header_.joins |= kGroupMemory; }
  void defer_only_if(bool condition) { certain_ = certain_ && condition; }

  template <class T>
  void value(const T& value) {
    out_.put(value);
  }
  template <class Handle>
  void handle(Handle handle) {
    put_handle(name_of(handle), kind_of(handle));
  }
  void handle(CUstream stream);
  template <class Handle>
  void ends(Handle ended) {
    defer_only_if(name_of(ended) >= kFirstHandle);
    handle(ended);
  }
  template <class Handle>
  void creates(Handle* handle) {
    put_new_handle(handle != nullptr, kind_of(Handle{}));
  }
  void out(const void* pointer) { out_.put<std::uint8_t>(pointer != nullptr); }
  void text(const char* pointer) { out(pointer); }
  void ticket(rgpuTicket ticket) { value(ticket); }
  void string(const char* string);
  void bytes(rgpuBytes bytes) { out_.put_sized(bytes_at(bytes.data, bytes.size)); }
  void bytes_out(const rgpuBytes*) {}
  void bulk(rgpuBulk bulk);

  // The modes of the table.
  CUresult wait() { return submit(true); }
  CUresult defer() { return submit(!can_defer()); }
  CUresult remember();
  CUresult repeat();

  template <class T>
  void take_out(T* pointer) {
    if (pointer != nullptr) *pointer = outputs_.get<T>();
  }
  template <class Handle>
  void take_creates(Handle* handle) {
    if (handle != nullptr) *handle = reinterpret_cast<Handle>(std::exchange(created_, 0));
  }
  void take_text(char* pointer, int capacity);

  // The bytes last until this thread's next remote call.
  void take_bytes(rgpuBytes* bytes);

 private:
  bool can_defer() const { return certain_ && call_.context() != nullptr; }
  void put_handle(Name name, Kind kind);
  void put_new_handle(bool wanted, Kind kind);
  void add_key(Name name);
  Bytes question();
  CUresult submit(bool waits);
  CUresult read_reply();

  Call& call_;
  Buffer& out_;
  CommandHeader header_;
  bool certain_;  // so far, nothing that the driver could reject
  Bytes bulk_;
  Name created_ = 0;
  Reader outputs_;
};

}  // namespace rgpu::shim
