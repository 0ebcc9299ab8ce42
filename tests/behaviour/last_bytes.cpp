// Guarantee 2: a transfer's last 8 bytes are stored after all others, once, in ascending order, and
// with one store for each aligned word. The observer spins in another process than the sender.
#include <algorithm>

#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

constexpr size_t tail_size = 8;
constexpr size_t arena_size = 1100 * kib;

struct Piece {
    size_t offset;
    size_t size;
};

// Where a transfer lands, in the order of its bytes.
using Layout = std::vector<Piece>;

size_t total_size(const Layout& layout) {
    size_t total = 0;
    for (const Piece& piece : layout) total += piece.size;
    return total;
}

std::vector<Layout> every_alignment() {
    std::vector<Layout> layouts;
    for (size_t shift = 0; shift < 16; ++shift) {
        for (const size_t size : {1, 4, 7, 8, 9, 16, 47, 200, 4096, 66'000}) {
            layouts.push_back({{64 + shift, size}});
        }
        layouts.push_back({{4096 - 20, 16 + shift}});  // the tail moves across a page boundary
        if (shift % 4 == 0) layouts.push_back({{64, mib + shift}});
    }
    return layouts;
}

// Segments lie at descending addresses, and the last 8 bytes are split among them in several ways.
std::vector<Layout> scatter_lists() {
    std::vector<Layout> layouts;
    for (const size_t body : {20, 5000, 300'000}) {
        for (size_t last = 1; last <= 9; ++last) {
            layouts.push_back({{1000, body}, {500 + last, last}});
            layouts.push_back({{1001, body}, {703, 2}, {500, last}, {400, 0}});
        }
    }
    return layouts;
}

// One byte of a transfer, by its position in the transfer.
Buffer byte_of(const Buffer& arena, const Layout& layout, size_t position) {
    for (const Piece& piece : layout) {
        if (position < piece.size) return arena.slice(piece.offset + position, 1);
        position -= piece.size;
    }
    fail("a position past the end of the transfer");
}

void expect_first_bytes(const Buffer& arena, const Layout& layout, size_t count, uint64_t seed) {
    // From the end, since that is where a late byte would be.
    size_t end = total_size(layout);
    for (auto piece = layout.rbegin(); piece != layout.rend(); ++piece) {
        const size_t start = end - piece->size;
        for (size_t upto = std::min(end, count); upto > start;) {
            const size_t from = upto - std::min<size_t>(upto - start, 4096);
            arena.slice(piece->offset + from - start, upto - from).expect_pattern(seed, from);
            upto = from;
        }
        end = start;
    }
}

// Watches one of the last 8 bytes, then wipes them as a consumer of a ring would.
void observe(const Buffer& arena, const Layout& layout, uint64_t seed) {
    const size_t size = total_size(layout);
    const size_t tail = std::min(size, tail_size);
    const size_t watched = size - 1 - seed % tail;
    const Buffer mark = byte_of(arena, layout, watched);
    const Buffer last = byte_of(arena, layout, size - 1);
    spin_until([&] { return mark.last_byte() != 0; }, "the end of a transfer");
    expect_first_bytes(arena, layout, watched + 1, seed);
    spin_until([&] { return last.last_byte() != 0; }, "the last byte of a transfer");
    for (size_t i = size - tail; i < size; ++i) {
        CHECK_EQUAL(pattern_byte(seed, i), byte_of(arena, layout, i).last_byte());
        byte_of(arena, layout, i).clear();
    }
}

// After completion: the wiped tail was not stored again, and nothing strayed outside the layout.
void expect_stored_once(const Buffer& arena, const Layout& layout) {
    const size_t size = total_size(layout);
    for (size_t i = size - std::min(size, tail_size); i < size; ++i) {
        byte_of(arena, layout, i).expect_clear();
    }
    size_t extent = 0;
    for (const Piece& piece : layout) {
        arena.slice(piece.offset, piece.size).clear();
        extent = std::max(extent, piece.offset + piece.size);
    }
    arena.first(extent + 64).expect_clear();
}

Segments segments_of(const Buffer& arena, const Layout& layout) {
    std::vector<Buffer> pieces;
    pieces.reserve(layout.size());
    for (const Piece& piece : layout) pieces.push_back(arena.slice(piece.offset, piece.size));
    return pieces;
}

// Gathered from two pieces on every other round, the second within the last 8 bytes.
Segments source_of(const Buffer& out, size_t size, uint64_t seed) {
    const size_t second = seed % 2 == 0 ? 0 : std::min<size_t>(size, 1 + seed % 7);
    const Buffer head = out.slice(seed % 13, size - second).fill(seed);
    if (second == 0) return head;
    return {head, out.slice(out.size - 16, second).fill(seed, head.size)};
}

void watch_incoming(Op op, Memory memory, const std::vector<Layout>& layouts) {
    Peer peer([&](Channel& parent) {
        Side self(parent);
        const Buffer arena = self.buffer(arena_size, memory);
        parent.put(arena);
        for (size_t seed = 0; seed < layouts.size(); ++seed) {
            const Layout& layout = layouts[seed];
            const Context context(total_size(layout), " bytes at ", layout[0].offset, " of ",
                                  memory);
            if (op == Op::send) self.ep.receive(segments_of(arena, layout));
            if (op == Op::write_immediate) self.ep.receive({});
            parent.notify();
            observe(arena, layout, seed);
            parent.await();
            if (takes_receive(op)) self.ep.receives.expect_completion(0);
            expect_stored_once(arena, layout);
        }
    });
    Side self(peer);
    const Buffer out = self.buffer(arena_size);
    const auto arena = peer.get<Buffer>();
    for (size_t seed = 0; seed < layouts.size(); ++seed) {
        const Piece first = layouts[seed][0];
        const Segments source = source_of(out, total_size(layouts[seed]), seed);
        peer.await();
        self.ep.perform({op, source, arena.slice(first.offset, first.size).remote()});
        peer.notify();
    }
    peer.join();
}

// A read may be placed within its post, so the observer is a thread of its own.
void watch_reads(Memory memory, const std::vector<Layout>& layouts) {
    constexpr uint64_t seeds = 8;
    Peer peer([&](Channel& parent) {
        Side self(parent);
        for (uint64_t seed = 0; seed < seeds; ++seed) {
            parent.put(self.buffer(arena_size, memory).fill(seed));
        }
        parent.await();
    });
    Side self(peer);
    std::vector<Buffer> sources;
    sources.reserve(seeds);
    for (uint64_t seed = 0; seed < seeds; ++seed) sources.push_back(peer.get<Buffer>());
    const Buffer arena = self.buffer(arena_size);
    for (size_t i = 0; i < layouts.size(); ++i) {
        const Layout& layout = layouts[i];
        const Buffer source = sources[i % seeds].first(total_size(layout));
        Thread reader([&] {
            self.ep.perform({Op::read, segments_of(arena, layout), source.remote()});
        });
        const Context context(source.size, " bytes at ", layout[0].offset, " from ", memory);
        observe(arena, layout, i % seeds);
        reader.join();
        expect_stored_once(arena, layout);
    }
    peer.notify();
}

// Every byte of a flag changes from one transfer to the next, so a torn flag has unequal bytes.
template <typename Flag>
void watch_for_tearing(Op op, Memory memory, size_t size, size_t end) {
    const Context context(op, " of ", size, " bytes ending at ", end, " of ", memory);
    constexpr size_t count = 250;
    constexpr Flag ones = static_cast<Flag>(~Flag{0}) / 0xff;
    const EndpointOptions options{.depth = count};
    Peer peer([&](Channel& parent) {
        Side self(parent, options);
        const Buffer arena = self.buffer(end + 8, memory);
        const Buffer in = arena.slice(end - size, size);
        for (size_t i = 0; op == Op::send && i < count; ++i) self.ep.receive(in);
        parent.put(in);
        const size_t word = (end - sizeof(Flag)) / 8;
        const size_t place = (end - sizeof(Flag)) % 8 / sizeof(Flag);
        spin_until(
            [&] {
                using Flags = std::array<Flag, 8 / sizeof(Flag)>;
                const Flag seen = __builtin_bit_cast(Flags, arena.word(word))[place];
                CHECK_EQUAL((seen & 0xff) * ones, seen);
                return seen == count * ones;
            },
            "the last flag");
        parent.meet();
    });
    Side self(peer, options);
    const Buffer out = self.buffer(count * size);
    for (size_t i = 0; i < count; ++i) std::fill_n(out.slot(i, size).data, size, i + 1);
    const auto in = peer.get<Buffer>();
    for (size_t i = 0; i < count; ++i) self.ep.post({op, out.slot(i, size), in.remote(), i});
    expect_successes(self.ep.requests, count);
    peer.meet();
}

}  // namespace

DAPPLE_IA_TEST(of_a_send_at_every_alignment, on_soft) {
    watch_incoming(Op::send, Memory::ordinary, every_alignment());
}

DAPPLE_IA_TEST(of_a_write_at_every_alignment, on_soft) {
    for (const Memory memory : both_memories) watch_incoming(Op::write, memory, every_alignment());
}

DAPPLE_IA_TEST(of_a_write_with_no_direct_copy, on_shm) {
    set_setting("DAPL_SHM_DIRECT", "off");
    watch_incoming(Op::write, Memory::ordinary, every_alignment());
}

DAPPLE_IA_TEST(of_a_write_with_a_crc, on_tcp) {
    set_setting("DAPL_TCP_CRC", "on");
    watch_incoming(Op::write, Memory::ordinary, every_alignment());
}

DAPPLE_IA_TEST(of_an_immediate_write_at_every_alignment, on_soft) {
    watch_incoming(Op::write_immediate, Memory::ordinary, every_alignment());
}

DAPPLE_IA_TEST(of_a_read_at_every_alignment, on_soft) {
    for (const Memory memory : both_memories) watch_reads(memory, every_alignment());
}

DAPPLE_IA_TEST(of_a_scattered_send, on_soft) {
    watch_incoming(Op::send, Memory::ordinary, scatter_lists());
}

DAPPLE_IA_TEST(of_a_scattered_read, on_soft) {
    for (const Memory memory : both_memories) watch_reads(memory, scatter_lists());
}

DAPPLE_IA_TEST(a_flag_at_the_end_never_tears, on_soft) {
    for (const auto& [op, memory] : {std::pair{Op::send, Memory::ordinary},
                                     {Op::write, Memory::ordinary},
                                     {Op::write, Memory::allocator}}) {
        watch_for_tearing<uint64_t>(op, memory, 8, 64);
        watch_for_tearing<uint64_t>(op, memory, 1003, 1024);
        watch_for_tearing<uint32_t>(op, memory, 4, 60);
        watch_for_tearing<uint32_t>(op, memory, 1003, 1028);
    }
}

}  // namespace dapple::test
