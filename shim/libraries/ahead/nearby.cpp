// A model asks about the same few products at each step, with one size that follows its input.

#include <numeric>
#include <unordered_set>

#include "shim/libraries/ahead/ahead.hpp"
#include "shim/libraries/ahead/guesses.hpp"
#include "shim/libraries/sizes.hpp"

namespace rgpu::shim::libraries {
namespace {

constexpr std::size_t kMostInquiries = 128;
constexpr std::size_t kMostGuesses = 64;  // for one round trip
constexpr std::size_t kMostUnusedGuesses = 4096;

// How a question differs from an earlier one with its outline.
struct SizeChange {
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  std::vector<bool> places;
};

// A question that the program has asked.
struct Inquiry {
  HandleId handle = 0;
  KeyId outline = 0;
  RecordedCall question;
  std::vector<Recipe> descriptors;   // empty for a null one
  std::vector<std::uint64_t> sizes;  // all that are in those
  std::optional<SizeChange> change;  // from the latest one that differs in one size
  std::size_t distance = 0;          // how many came between that one and this
};
using SharedInquiry = std::shared_ptr<const Inquiry>;

struct Inquiries : Part {
  std::deque<SharedInquiry> recent;  // the latest first
  std::unordered_set<KeyId> unused_guesses;
};

// Empty unless one size has taken the place of one other.
std::optional<SizeChange> change_between(const Inquiry& earlier, const Inquiry& now) {
  if (earlier.outline != now.outline || earlier.sizes.size() != now.sizes.size()) return {};
  SizeChange change;
  for (std::size_t at = 0; at < now.sizes.size(); ++at) {
    const std::uint64_t from = earlier.sizes[at];
    const std::uint64_t to = now.sizes[at];
    change.places.push_back(from != to);
    if (from == to) continue;
    if (change.to != 0 && (from != change.from || to != change.to)) return {};
    change.from = from;
    change.to = to;
  }
  const bool is_usable =
      change.from != 0 && change.to != 0 && std::max(change.from, change.to) <= kLargestSize / 4;
  return is_usable ? std::optional(change) : std::nullopt;
}

SharedInquiry inquiry_of(Invocation& question, const std::deque<SharedInquiry>& recent) {
  Inquiry inquiry;
  inquiry.handle = question.request().words[0];
  inquiry.outline = question.identify_outline();
  inquiry.question = question.arguments().record();
  if (inquiry.question.function == nullptr) return nullptr;
  const auto parameters = question.request().function.parameters();
  for (std::size_t at = 1; at < parameters.size(); ++at) {
    if (!parameters[at].is_handle()) continue;
    Recipe& recipe = inquiry.descriptors.emplace_back();
    const LibraryObject* descriptor = question.arguments().descriptor(at);
    if (descriptor != nullptr && (recipe = recipe_of(*descriptor)).empty()) return nullptr;
    for (const RecordedCall& step : recipe) {
      for_each_size(step, [&](std::uint64_t size) { inquiry.sizes.push_back(size); });
    }
  }
  for (const SharedInquiry& earlier : recent) {
    if ((inquiry.change = change_between(*earlier, inquiry))) break;
    ++inquiry.distance;
  }
  return std::make_shared<const Inquiry>(std::move(inquiry));
}

// Where `earlier` has the size that has changed. Another size may be equal to it by chance, which
// shows only in a question with the same outline.
std::vector<bool> places_in(const Inquiry& earlier, const Inquiry& now, const SizeChange& change) {
  const bool is_alike = earlier.outline == now.outline && earlier.sizes.size() == now.sizes.size();
  std::vector<bool> places;
  for (std::size_t at = 0; at < earlier.sizes.size(); ++at) {
    places.push_back(earlier.sizes[at] == change.from && (!is_alike || change.places[at]));
  }
  const bool has_it = is_alike ? places == change.places : std::ranges::count(places, true) != 0;
  return has_it ? places : std::vector<bool>();
}

class NearbyGuesses {
 public:
  explicit NearbyGuesses(const Invocation& cause) : guesses_(cause), asked_{cause.id()} {}

  void add(const Inquiry& earlier, const std::vector<bool>& places, std::uint64_t size) {
    if (++tried_ > kMostGuesses) return;
    std::vector<HandleId> handles{earlier.handle};
    std::size_t at = 0;
    for (Recipe recipe : earlier.descriptors) {
      for (RecordedCall& step : recipe) {
        for_each_size(step, [&](std::uint64_t& one) { one = places[at++] ? size : one; });
      }
      handles.push_back(recipe.empty() ? 0 : descriptor_for(recipe));
      if (!recipe.empty() && handles.back() == 0) return;
    }
    guesses_.add(earlier.question, handles);
    for (Invocation* question : guesses_.take_new()) {
      if (asked_.insert(question->id()).second) questions_.push_back(question);
    }
  }

  std::span<Invocation* const> questions() const { return questions_; }

 private:
  HandleId descriptor_for(const Recipe& recipe) {
    const auto found = std::ranges::find(made_, recipe, &std::pair<Recipe, HandleId>::first);
    if (found != made_.end()) return found->second;
    return made_.emplace_back(recipe, guesses_.make(recipe)).second;
  }

  Guesses guesses_;
  std::size_t tried_ = 0;
  std::unordered_set<KeyId> asked_;
  std::vector<Invocation*> questions_;
  std::vector<std::pair<Recipe, HandleId>> made_;
};

// A question of the last step, and the size in it that follows the input.
struct Follower {
  SharedInquiry inquiry;
  std::vector<bool> places;
  std::uint64_t size;
};

// One that has come since, and has changed before, is likely to have a multiple, such as a stride.
std::vector<Follower> followers_of(const Inquiry& now, const SizeChange& change,
                                   const std::deque<SharedInquiry>& recent) {
  std::vector<Follower> followers;
  for (std::size_t age = 0; age < recent.size(); ++age) {
    const SharedInquiry& earlier = recent[age];
    if (earlier->handle != now.handle) continue;
    if (std::vector<bool> places = places_in(*earlier, now, change); !places.empty()) {
      followers.push_back({earlier, std::move(places), change.from});
    } else if (const auto& own = earlier->change; own && age < now.distance) {
      followers.push_back({earlier, own->places, own->to});
    }
  }
  return followers;
}

void guess(NearbyGuesses& guesses, const Inquiry& now, const SizeChange& change,
           const std::deque<SharedInquiry>& recent) {
  const std::vector<Follower> followers = followers_of(now, change, recent);
  // Such a size is a length times the batch.
  const std::uint64_t unit = std::gcd(change.from, change.to);
  const std::uint64_t to = change.to;
  for (const std::uint64_t size : {to, to + unit, to + 2 * unit, to - unit}) {
    if (size == 0 || size == change.from) continue;
    for (const Follower& follower : followers) {
      const std::uint64_t scaled = follower.size * size / change.from;
      if (follower.size * size % change.from != 0 || scaled > kLargestSize) continue;
      guesses.add(*follower.inquiry, follower.places, scaled);
    }
  }
}

}  // namespace

std::uint64_t run_with_nearby(Invocation& question) {
  auto& all = question.call().session().parts.get<Inquiries>();
  const bool is_new = question.is_new();
  if (!is_new) {
    const std::uint64_t result = question.run();
    if (all.unused_guesses.erase(question.id()) == 0) return result;
  }
  const SharedInquiry now = inquiry_of(question, all.recent);
  NearbyGuesses guesses(question);
  // Without that shortcut, each of the client's own descriptors would cost a round trip.
  if (is_new && now && now->change && question.call().shortcuts().allow(Shortcut::kShape)) {
    guess(guesses, *now, *now->change, all.recent);
  }
  const std::uint64_t result = is_new ? question.run(guesses.questions()) : 0;

  if (all.unused_guesses.size() > kMostUnusedGuesses) all.unused_guesses.clear();
  for (const Invocation* guessed : guesses.questions()) all.unused_guesses.insert(guessed->id());
  if (now && question.has_succeeded()) all.recent.push_front(now);
  if (all.recent.size() > kMostInquiries) all.recent.pop_back();
  return result;
}

}  // namespace rgpu::shim::libraries
