// Runs the library's methods for the client, and the program's callbacks for the library.
//
// A callback reaches the client as the reply to a waiting call, and its results come with that
// thread's next question. So it runs on the program's calling thread, and may itself make calls.
#pragma once

#include <condition_variable>
#include <deque>

#include "server/worker/api/tensorrt/end.hpp"
#include "server/worker/api/tensorrt/fields.hpp"
#include "server/worker/api/tensorrt/standing_plugins.hpp"

namespace rgpu::worker {

// One in a process. Its functions write a reply, or throw trt::Refusal.
class TensorRtCalls : private FieldSource {
 public:
  TensorRtCalls(Worker& worker, const trt::Product& product, trt::Release release, int cuda,
                std::uint64_t ticket, bool may_hold);

  const TensorRtLibrary& library() const { return library_; }
  const StandingPlugins& plugins() const { return plugins_; }
  SentLibraries& libraries() { return libraries_; }
  TensorRtObjects& objects() { return objects_; }

  // False if the call was deferred, and failed.
  bool call(Request& request, Bytes question, Buffer& reply);
  void answer(Request& request, Reader question, Buffer& reply);
  void take(Request& request, trt::Nudge nudge, Buffer& reply);

  // While one lives, this thread's callbacks are dropped: the program did not make the calls.
  class Quiet {
   public:
    Quiet();
    ~Quiet();

    bool has_dropped_any() const;

   private:
    std::uint64_t dropped_before_;
  };

 private:
  struct Invocation;
  struct Callback;
  struct LaneCalls;

  static LaneCalls& lane();
  static void on_callback(std::size_t number, trt::Frame& frame);
  void call_back(const trt::Plan& plan, trt::Frame& frame);
  std::size_t read_field(std::uint64_t address, std::size_t offset,
                         std::span<std::byte> room) override;
  void refuse_field(const std::string& reason) override;
  void check_fields(const trt::Plan& plan);
  bool hold(Invocation& invocation, Callback& callback);
  void postpone(Callback& callback);
  void hand_over(Callback& callback);
  bool announce(Request& request, Callback& callback, trt::Outcome outcome, Buffer& reply);
  void release(Callback& callback);
  void proceed(Request& request, std::unique_ptr<Invocation> invocation, Buffer& reply);

  Worker& worker_;
  const std::uint64_t ticket_;
  const bool may_hold_;
  TensorRtLibrary library_;
  StandingPlugins plugins_{library_};
  SentLibraries libraries_{library_};
  TensorRtObjects objects_{worker_.handles, library_.interface()};

  std::mutex mutex_;
  std::condition_variable answered_;
  std::deque<Buffer> postponed_;
  std::deque<Callback*> foreign_;
  std::string misread_;  // why a plugin has gone on with a field that is not the program's
  std::atomic<bool> has_misread_ = false;
};

}  // namespace rgpu::worker
