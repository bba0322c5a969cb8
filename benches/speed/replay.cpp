// Replays the file `traffic` into Verilator's chip. With `check` it compares every output in every
// cycle; with `time` it only drives the inputs, and prints the seconds that took.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <memory>
#include <vector>

#include "Vchip.h"

namespace {

// The last one only says how many cycles there are.
struct Change {
    uint32_t cycle, word;
    uint64_t value;
};

struct Word {
    char* place;
    size_t bytes;
    bool is_output;
    const char* port;

    void set(uint64_t value) const {
        switch (bytes) {
        case 1: std::memcpy(place, &value, 1); break;
        case 2: std::memcpy(place, &value, 2); break;
        case 4: std::memcpy(place, &value, 4); break;
        default: std::memcpy(place, &value, 8);
        }
    }
};

void tick(Vchip& chip) {
    chip.clk = 0;
    chip.eval();
    chip.clk = 1;
    chip.eval();
}

}  // namespace

// Compiled without optimisation, since it is thousands of lines that run once.
__attribute__((optimize("O0"))) static void list_words(Vchip& chip, std::vector<Word>& words) {
#define WORD(port, index, is_output)                                    \
    words.push_back({reinterpret_cast<char*>(&chip.port) + 8 * (index), \
                     std::min<size_t>(8, sizeof chip.port - 8 * (index)), is_output, #port});
#include "words.h"
}

int main(int, char** arguments) {
    const bool checks = std::strcmp(arguments[1], "check") == 0;
    const auto chip = std::make_unique<Vchip>();
    std::vector<Word> words;
    list_words(*chip, words);

    std::vector<Change> changes;
    std::FILE* file = std::fopen("traffic", "rb");
    uint32_t cycles = 0;
    for (Change change; std::fread(&change, sizeof change, 1, file) == 1; cycles = change.cycle) {
        if (checks || !words[change.word].is_output) changes.push_back(change);
    }
    changes.push_back({cycles, 0, 0});

    std::vector<uint64_t> expected(words.size());
    for (const Word& word : words) {
        if (!word.is_output) word.set(0);
    }
    chip->rst = 1;
    tick(*chip);
    chip->rst = 0;
    const Change* next = changes.data();
    const auto started = std::chrono::steady_clock::now();
    for (uint32_t cycle = 0; cycle < cycles; cycle++) {
        for (; next->cycle == cycle; next++) {
            if (words[next->word].is_output) {
                expected[next->word] = next->value;
            } else {
                words[next->word].set(next->value);
            }
        }
        for (size_t index = 0; checks && index < words.size(); index++) {
            const Word& word = words[index];
            if (word.is_output && std::memcmp(word.place, &expected[index], word.bytes) != 0) {
                std::fprintf(stderr, "%s differs in cycle %u\n", word.port, cycle);
                return 1;
            }
        }
        tick(*chip);
    }
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - started;
    std::printf("%f\n", time.count());
}
