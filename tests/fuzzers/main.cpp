// libFuzzer's entry points. TPCHECK_FUZZER names the subject, and the first argument a folder that gets its seeds.
#include <fmt/core.h>
#include <sys/time.h>

#include <algorithm>
#include <cctype>
#include <csignal>
#include <cstdlib>
#include <random>
#include <set>

#include "core/error.h"
#include "core/files.h"
#include "tests/fuzzers/subject.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace tpcheck::test {
namespace {

// Of the CPU, for one input. libFuzzer's own limit is by the clock, so a busy machine would pass it.
constexpr int kMostSeconds = 20;

using Words = std::vector<std::string_view>;

const Words kNumbers = {"0",
                        "1",
                        "2",
                        "3",
                        "7",
                        "32",
                        "255",
                        "65536",
                        "-1",
                        "0.5",
                        "1e308",
                        "1e-999",
                        "2147483647",
                        "2147483648",
                        "4294967295",
                        "4294967296",
                        "1099511627776",
                        "9223372036854775807",
                        "-9223372036854775808",
                        "18446744073709551615"};

bool in_word(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '%'; }

// Names, numbers, runs of blanks, and single other characters.
Words words_of(std::string_view text) {
  Words words;
  while (!text.empty()) {
    const auto goes_on = [&](char c) { return text[0] == ' ' ? c == ' ' : in_word(text[0]) && in_word(c); };
    words.emplace_back(text.begin(), std::find_if_not(text.begin() + 1, text.end(), goes_on));
    text.remove_prefix(words.back().size());
  }
  return words;
}

struct Fuzzer {
  explicit Fuzzer(const char* name) : subject(subject_named(name, folder.path())), seeds(subject->seeds()) {
    std::set<std::string_view> distinct;
    for (const std::string& seed : seeds) {
      for (const std::string_view word : seed_words.emplace_back(words_of(seed))) distinct.insert(word);
    }
    vocabulary.assign(distinct.begin(), distinct.end());
  }

  // A change of single bytes seldom gets past a lexer, so this changes words.
  std::string changed(std::string_view text, unsigned seed) const {
    std::minstd_rand random(seed);
    const auto any = [&](const auto& items) -> const auto& { return items[random() % items.size()]; };
    Words words = words_of(text);
    size_t at = random() % words.size();
    const auto move_to = [&](auto is_wanted) {
      for (int tries = 0; tries < 32 && !is_wanted(words[at][0]); ++tries) at = random() % words.size();
    };
    const Words& donor = random() % 2 == 0 ? words : any(seed_words);
    switch (random() % 5) {
      case 0:
        move_to([](unsigned char c) { return std::isdigit(c) != 0; });
        words[at] = any(kNumbers);
        break;
      case 1:
        move_to(in_word);
        words[at] = any(random() % 2 == 0 ? donor : vocabulary);
        break;
      case 2:
        words.erase(words.begin() + at, words.begin() + std::min<size_t>(at + 1 + random() % 4, words.size()));
        break;
      default: {
        // A phrase that follows the same word elsewhere is likely to fit here.
        auto from = donor.begin() + random() % donor.size();
        if (const auto same = std::find(from, donor.end(), words[at]); same != donor.end()) from = same;
        const auto again = std::find(from + 1, donor.end(), *from);
        const Words phrase(from, again - from < 60 ? again : from + 1 + random() % 8);
        if (random() % 2 == 0)
          words.erase(words.begin() + at, words.begin() + std::min(at + phrase.size(), words.size()));
        words.insert(words.begin() + at, phrase.begin(), phrase.end());
      }
    }
    std::string joined;
    for (const std::string_view word : words) joined += word;
    return joined;
  }

  TemporaryFolder folder;
  std::unique_ptr<FuzzSubject> subject;
  std::vector<std::string> seeds;
  std::vector<Words> seed_words;
  Words vocabulary;
};

const Fuzzer& fuzzer() {
  const char* name = std::getenv("TPCHECK_FUZZER");
  static const Fuzzer only(name != nullptr ? name : "");
  return only;
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  const std::vector<std::string>& seeds = fuzzer().seeds;
  if (*count < 2 || !std::filesystem::is_directory((*arguments)[1])) return 0;
  for (size_t i = 0; i < seeds.size(); ++i) write_file(fmt::format("{}/seed-{}", (*arguments)[1], i), seeds[i]);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const itimerval limit = {.it_value = {kMostSeconds}};
  std::signal(SIGPROF, [](int) { std::abort(); });
  setitimer(ITIMER_PROF, &limit, nullptr);
  try {
    fuzzer().subject->read({reinterpret_cast<const char*>(data), size});
  } catch (const LocatedError&) {
    // Bad input was refused.
  }
  const itimerval none = {};
  setitimer(ITIMER_PROF, &none, nullptr);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  if (!fuzzer().subject->is_text() || size == 0 || seed % 4 == 0) return LLVMFuzzerMutate(data, size, most);
  char* text = reinterpret_cast<char*>(data);
  return fuzzer().changed({text, size}, seed).copy(text, most);
}

}  // namespace tpcheck::test
