// Range counts by sdsl's wt_int::lex_count, for benches/index.rs to compare with.
//
// Standard input holds 64-bit words: n, q, n symbols, and q triples (start, end, symbol). Each
// later word asks for one timed pass, to which the reply is a line: nanoseconds a query with
// dependent queries, the same with independent ones, a digest of the answers, and the size in bytes.
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <sdsl/wavelet_trees.hpp>
#include <vector>

static uint64_t word() {
    uint64_t value;
    if (fread(&value, sizeof value, 1, stdin) != 1) exit(0);
    return value;
}

int main() {
    const uint64_t n = word(), q = word();
    sdsl::int_vector<> symbols(n, 0, 32);
    for (uint64_t i = 0; i < n; i++) symbols[i] = word();
    sdsl::util::bit_compress(symbols);
    sdsl::wt_int<> tree;
    sdsl::construct_im(tree, symbols);

    struct Query { uint64_t start, end, symbol; };
    std::vector<Query> queries(q);
    for (Query &query : queries) query = {word(), word(), word()};

    for (;;) {
        word();
        uint64_t digest = 0;
        for (const bool dependent : {true, false}) {
            const auto started = std::chrono::steady_clock::now();
            uint64_t count = digest = 0;
            for (const Query &query : queries) {
                // No count has its top bit set, but the processor must wait to know that.
                const uint64_t start = query.start + (dependent ? count >> 63 : 0);
                count = std::get<2>(tree.lex_count(start, query.end, query.symbol));
                digest = digest * 31 + count;
            }
            const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - started;
            printf("%f ", time.count() / q);
        }
        printf("%llu %llu\n", (unsigned long long)digest, (unsigned long long)sdsl::size_in_bytes(tree));
        fflush(stdout);
    }
}
