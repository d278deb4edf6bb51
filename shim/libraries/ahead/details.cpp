// cuDNN gives a heuristic's results as descriptors, and programs read the same of each: its engine,
// that engine's notes, its knobs and their values.

#include "shim/libraries/ahead/ahead.hpp"
#include "shim/libraries/ahead/guesses.hpp"

namespace rgpu::shim::libraries {
namespace {

constexpr std::size_t kMostHabits = 32;
constexpr std::size_t kMostFound = 256;
constexpr std::size_t kMostDetails = 8192;  // questions and descriptors, for one round trip
constexpr int kDeepestDetail = 2;           // a configuration, and its engine and knobs

// A question that the program has asked of some descriptor of this kind.
struct Habit {
  bool operator==(const Habit&) const = default;

  bool suits(const LibraryObject& object) const {
    return object.type == type && object.facts[lib::kMode] == mode;
  }

  std::uint8_t type = 0;
  std::int32_t mode = 0;
  RecordedCall question;
  RecordedCall maker;  // of the descriptors that it fills in
};

struct Habits : Part {
  std::vector<Habit> known;
  std::deque<HandleId> found;  // by the program's latest new questions
};

// Says whether it is a new one.
bool learn_habit(Habits& habits, const Invocation& asked, const std::vector<HandleId>& found) {
  const Arguments& arguments = asked.arguments();
  const LibraryObject* subject = arguments.descriptor(0);
  if (subject == nullptr || arguments.evaluate(asked.request().function.ahead) == 0) return false;
  Habit habit{subject->type, subject->facts[lib::kMode], arguments.record(), {}};
  if (habit.question.function == nullptr) return false;
  if (habit.question.filled != lib::kNoParameter) {
    const auto* filled = asked.call().session().find<LibraryObject>(found.empty() ? 0 : found[0]);
    if (filled == nullptr || filled->settings.front().call.function == nullptr) return false;
    habit.maker = filled->settings.front().call;
  }
  if (habits.known.size() == kMostHabits || std::ranges::count(habits.known, habit) != 0) {
    return false;
  }
  habits.known.push_back(std::move(habit));
  return true;
}

// Each level waits for the one before, so that nothing is asked of a descriptor that was not
// filled.
void ask_for_details(const Invocation& cause, const std::vector<Habit>& habits,
                     std::vector<HandleId> subjects) {
  Call& call = cause.call();
  Guesses guesses(cause);
  for (int depth = 0; depth < kDeepestDetail; ++depth) {
    std::vector<const Invocation*> asked;
    std::size_t details = 0;
    for (const HandleId id : subjects) {
      for (const Habit& habit : habits) {
        const auto* subject = call.session().find<LibraryObject>(id);
        if (subject == nullptr || subject->user != &call.thread() || !habit.suits(*subject))
          continue;
        const RecordedCall& question = habit.question;
        std::vector<HandleId> filled(
            habit.maker.function != nullptr ? question.words[question.filled] / sizeof id : 0);
        if ((details += filled.size() + 1) > kMostDetails) break;
        for (HandleId& one : filled) one = guesses.make({&habit.maker, 1});
        if (std::ranges::count(filled, 0) == 0)
          asked.push_back(guesses.add(question, {&id, 1}, filled));
      }
    }
    guesses.ask();
    subjects.clear();
    for (const Invocation* one : asked) {
      if (one == nullptr || !one->has_succeeded()) continue;
      std::ranges::copy(one->arguments().found(), std::back_inserter(subjects));
    }
  }
}

// The questions' keys hold the state that the descriptor will have, if they are asked at all.
std::uint64_t finish_and_ask(Invocation& finishing, const std::vector<Habit>& habits) {
  const HandleId id = finishing.request().words[0];
  Guesses guesses(finishing);
  if (auto* subject = finishing.call().session().find<LibraryObject>(id)) {
    const LibraryObject before = *subject;
    finishing.anticipate();
    for (const Habit& habit : habits) {
      if (habit.suits(before) && habit.maker.function == nullptr) {
        guesses.add(habit.question, {&id, 1});
      }
    }
    *subject = before;
  }
  return finishing.run(guesses.take_new());
}

}  // namespace

std::uint64_t run_with_details(Invocation& invocation) {
  auto& habits = invocation.call().session().parts.get<Habits>();
  if (invocation.request().function.finishes) return finish_and_ask(invocation, habits.known);
  const std::uint64_t result = invocation.run();
  if (!invocation.has_succeeded()) return result;

  std::vector<HandleId> subjects = invocation.arguments().found();
  const bool is_new_habit = learn_habit(habits, invocation, subjects);
  for (const HandleId id : subjects) {
    habits.found.push_back(id);
    if (habits.found.size() > kMostFound) habits.found.pop_front();
  }
  if (is_new_habit) subjects.assign(habits.found.begin(), habits.found.end());
  // A copy, since other threads may learn more while this one waits.
  if (!subjects.empty())
    ask_for_details(invocation, std::vector(habits.known), std::move(subjects));
  return result;
}

}  // namespace rgpu::shim::libraries
