// Encodes one remote call, sends it as Shortcuts decides, and decodes its outputs. The generated
// code calls one method per parameter; server/worker/dispatch/request.hpp has its mirror image.
#pragma once

#include "client/call/call.hpp"

namespace rgpu::client {

enum class After : std::uint8_t { kNone = 0, kAll = kGroupAll, kMemory = kGroupMemory };

inline constexpr Terms kNoTerms;

class Command {
 public:
  // `terms` must outlast it.
  Command(Call& call, std::uint16_t number, After after, const Terms& terms = kNoTerms);
  Command(const Command&) = delete;
  ~Command();

  void frees() { header_.joins |= kGroupMemory; }
  void declines() { declines_ = true; }
  void captured() { captured_ = true; }
  void observes() { observes_ = true; }
  void needs_results() { header_.hints |= kNeedsResults; }
  void defer_only_if(bool condition) { certain_ = certain_ && condition; }

  // For a library's call, whose handles are inside its own message and whose result is no CUresult.
  void key(std::uint32_t key) { header_.keys[header_.keys[0] == 0 ? 0 : 1] = key; }
  void adds_work_to(CUstream stream);

  template <class T>
  void value(const T& value) {
    out_.put(value);
  }
  template <class Handle>
  void handle(Handle handle) {
    put_handle(id_of(handle), kind_of(handle));
  }
  void handle(CUstream stream);
  void foreign(CUevent event) { put_handle(id_of(event), Kind::kEvent, true); }
  template <class Handle>
  void ends(Handle ended) {
    defer_only_if(id_of(ended) >= kFirstHandle);
    handle(ended);
  }
  template <class Handle>
  void creates(Handle* handle) {
    put_new_handle(handle != nullptr, kind_of(Handle{}));
  }
  void out(const void* pointer) { out_.put<std::uint8_t>(pointer != nullptr); }
  void finds(const void* pointer) { out(pointer); }
  template <class T>
  void in(const T* pointer) {
    out(pointer);
    if (pointer != nullptr) value(*pointer);
  }
  template <class T>
  void inout(const T* pointer) {
    in(pointer);
  }
  template <bool kHandles, class T>
  void array(const T* elements, std::size_t count) {
    for (std::size_t i = 0, sent = put_count(elements, count, sizeof(T[1])); i < sent; ++i) {
      if constexpr (kHandles) {
        handle(elements[i]);
      } else {
        value(elements[i]);
      }
    }
  }
  template <bool kHandles, class T>
  void fills(const T* room, std::size_t count) {
    put_count(room, count, sizeof(T[1]));
  }
  void text(const char* pointer) { out(pointer); }
  void ticket(rgpuTicket ticket) { value(ticket); }
  void string(const char* string);
  void bytes(rgpuBytes bytes) { out_.put_sized(bytes_at(bytes.data, bytes.size)); }
  void bytes_out(const rgpuBytes*) {}
  void bulk(rgpuBulk bulk);

  // The modes of the table.
  CUresult wait(Why why = Why::kAnswer);
  CUresult defer(Shortcut kind) { return send(decide(kind)); }
  CUresult remember();
  CUresult repeat(Shortcut kind);
  CUresult post();

  // For a caller that has more to do if the command waits: the two steps of defer().
  Decision decide(Shortcut kind, const CallKey* key = nullptr) const;
  CUresult send(const Decision& decision);

  template <class T>
  void take_out(T* pointer) {
    take_array(pointer, 1);
  }
  template <class T>
  void take_array(T* room, std::size_t count) {
    take_into(room, count * sizeof(T[1]));
  }
  template <class Handle>
  void take_creates(Handle* handle, HandleId owner) {
    if (handle != nullptr) *handle = as_handle<Handle>(keep_created(owner));
  }
  void take_text(char* pointer, int capacity);

  // The bytes last until this thread's next remote call.
  void take_bytes(rgpuBytes* bytes);

 private:
  std::size_t put_count(const void* pointer, std::size_t count, std::size_t element);
  void take_into(void* room, std::size_t size);
  HandleId keep_created(HandleId owner);
  void put_handle(HandleId id, Kind kind, bool may_be_foreign = false);
  void put_new_handle(bool wanted, Kind kind);
  void add_key(HandleId id);
  void put_header() { std::memcpy(out_.data(), &header_, sizeof header_); }
  CallKey as_key();
  CUresult send_and_learn(const Decision& decision, const CallKey& key);
  bool needs_earlier_results() const { return (header_.hints & kNeedsResults) != 0; }
  bool submit_timed(Costs& costs, const Submission& submission, Why why);
  CUresult read_reply();
  void note_drained(std::uint64_t work_before);

  Call& call_;
  Buffer& out_;
  CommandHeader header_;
  const Terms& terms_;
  Bytes bulk_;
  bool certain_ = true;  // so far, nothing that the driver could reject
  bool captured_ = false;
  bool declines_ = false;
  bool observes_ = false;
  bool too_long_ = false;
  CUstream stream_ = nullptr;
  HandleId created_ = 0;
  Reader outputs_;
};

}  // namespace rgpu::client
