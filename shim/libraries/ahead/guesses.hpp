// Questions that the program has not asked yet, and the descriptors that the client makes for them.
#pragma once

#include <deque>

#include "shim/libraries/invocation.hpp"

namespace rgpu::shim::libraries {

// The calls that make a descriptor and give it its settings.
using Recipe = std::vector<RecordedCall>;

// Empty if one of them was not recorded.
Recipe recipe_of(const LibraryObject& descriptor);

// A guess that fails is dropped, so none of its functions throws Failed.
class Guesses {
 public:
  explicit Guesses(const Invocation& cause)
      : call_(cause.call()), state_(cause.state()), file_(cause.request().file) {}
  Guesses(const Guesses&) = delete;
  ~Guesses();

  // A descriptor that lasts as long as this does. 0 if the library has refused a step.
  HandleId make(std::span<const RecordedCall> recipe);

  // `handles` are for its parameters that take one, and `filled` for its array of descriptors. A
  // question that is not new is answered at once. Null if it cannot be asked.
  const Invocation* add(const RecordedCall& question, std::span<const HandleId> handles,
                        std::span<const HandleId> filled = {});

  // Hands over the new questions, for Invocation::run().
  std::vector<Invocation*> take_new() { return std::exchange(new_, {}); }

  // Asks them in a round trip of their own.
  void ask();

 private:
  class Replay {
   public:
    Replay(const Guesses& guesses, const RecordedCall& recorded, std::span<const HandleId> handles,
           std::span<const HandleId> filled);

    Invocation& invocation() { return *invocation_; }
    HandleId made() const { return made_; }

   private:
    std::vector<std::uint64_t> words_;
    std::vector<std::vector<std::uint64_t>> results_;
    HandleId made_ = 0;
    Request request_;
    Buffer key_;
    std::optional<Invocation> invocation_;
  };

  // Gives the object that the call has made or changed, or 0 if it has failed.
  HandleId run(const RecordedCall& recorded, HandleId object);

  Call& call_;
  State& state_;
  const rgpuLibraryFile& file_;
  std::deque<Replay> questions_;
  std::vector<Invocation*> new_;
  std::vector<HandleId> made_;
};

}  // namespace rgpu::shim::libraries
