// The parser: what each FPDU means, what it refuses, and that cuts in the stream change nothing.
#include <random>

#include "tests/iwarp/octets.hpp"
#include "tests/iwarp/transcript.hpp"
#include "tests/support/test.hpp"

namespace dapple::test::iwarp {
namespace {

using soft::iwarp::OpenRequest;

constexpr uint64_t notice_at(uint64_t kind) { return 0xffff'ffff'0000'0000 | kind << 16; }

// The transcript of these segments, after a 6-byte read and then an atomic have been sent.
std::string parsed(std::initializer_list<Octets> segments, bool control_writes = true) {
    Transcript transcript(true, control_writes);
    transcript.open.add({OpenRequest::Kind::read, 6, 0});
    transcript.open.add({OpenRequest::Kind::atomic, 0, 1});
    for (const Octets& segment : segments) transcript.feed(fpdu(segment).bytes());
    std::string all;
    for (const std::string& line : transcript.lines) all += (all.empty() ? "" : "; ") + line;
    return all;
}

// Its last line.
std::string verdict_on(std::initializer_list<Octets> segments) {
    const std::string all = "; " + parsed(segments);
    return all.substr(all.rfind("; ") + 2);
}

Octets with_byte(Octets octets, size_t index, uint8_t value) {
    octets.at(index) = value;
    return octets;
}

// A valid stream of every kind of message.
class RandomStream {
public:
    RandomStream(std::mt19937_64& random, bool crc) : random_(random), crc_(crc) {
        while (octets.size() < 100'000 && open.size() < soft::max_reads) add_message();
    }

    Octets octets;
    std::vector<OpenRequest> open;
    size_t lines = 0;

private:
    uint32_t below(uint32_t limit) { return random_() % limit; }

    void add(const Octets& segment) {
        octets = std::move(octets) + fpdu(segment, crc_);
        ++lines;
    }

    template <typename Segment>
    uint32_t add_fragments(Segment segment) {
        constexpr std::array<uint32_t, 6> scales = {2, 12, 150, 150, 9000, 65518};
        uint32_t offset = 0;
        for (bool last = false; !last;) {
            Octets payload(below(scales[below(scales.size())]));
            for (uint8_t& octet : payload) octet = random_();
            last = below(2) == 0;
            add(segment(offset, payload, last));
            offset += payload.size();
            if (below(4) == 0) add(tagged(op::write, 0, notice_at(2), big_endian(random_(), 8)));
        }
        return offset;
    }

    void add_message() {
        const uint32_t key = 1 + below(1000);
        const auto answered = static_cast<uint32_t>(open.size() + 1);
        switch (below(7)) {
            case 0: {
                const uint8_t variant = op::send + below(4);
                add_fragments([&](uint32_t offset, const Octets& payload, bool last) {
                    return untagged(variant, 0, send_msn_, payload, offset, last, key);
                });
                ++send_msn_;
                break;
            }
            case 1:
                add_fragments([&](uint32_t offset, const Octets& payload, bool last) {
                    return tagged(op::write, key, 4096 + offset, payload, last);
                });
                break;
            case 2: {
                const uint32_t length =
                    add_fragments([&](uint32_t offset, const Octets& payload, bool last) {
                        return tagged(op::read_response, answered, offset, payload, last);
                    });
                open.push_back({OpenRequest::Kind::read, length, 0});
                break;
            }
            case 3: add(read_request(request_msn_++, below(1 << 30), key, random_())); break;
            case 4: add(fetch_add(request_msn_++, key, key, random_(), random_())); break;
            case 5: add(untagged(op::immediate, 0, send_msn_++, big_endian(random_(), 8))); break;
            default:
                add(untagged(op::atomic_response, 3, response_msn_++,
                             big_endian(answered, 4) + big_endian(random_(), 8)));
                open.push_back({OpenRequest::Kind::atomic, 0, 0});
        }
    }

    std::mt19937_64& random_;
    bool crc_;
    uint32_t send_msn_ = 1;
    uint32_t request_msn_ = 1;
    uint32_t response_msn_ = 1;
};

}  // namespace

DAPPLE_TEST(each_message_becomes_its_frame) {
    CHECK_EQUAL("send more length=2 ab; send length=1 address=2 c; send",
                parsed({untagged(op::send, 0, 1, ascii("ab"), 0, false, 77),
                        untagged(op::send, 0, 1, ascii("c"), 2), untagged(op::send, 0, 2)}));
    CHECK_EQUAL("send invalidates key=9; send solicited; send solicited invalidates key=8",
                parsed({untagged(op::send_invalidate, 0, 1, {}, 0, true, 9),
                        untagged(op::send_solicited, 0, 2),
                        untagged(op::send_solicited_invalidate, 0, 3, {}, 0, true, 8)}));
    CHECK_EQUAL("write length=3 key=5 address=64 abc; immediate solicited immediate=258",
                parsed({tagged(op::write, 5, 64, ascii("abc")),
                        untagged(op::immediate_solicited, 0, 1, hex("00000102 ffffffff"))}));
    CHECK_EQUAL("read length=10 key=20 address=30 reply_key=40 reply_address=50",
                parsed({read_request(1, 10, 20, 30, 40, 50)}));
    CHECK_EQUAL("fetch_add key=20 address=32 operand=7 reply_key=10",
                parsed({fetch_add(1, 10, 20, 32, 7)}));
    CHECK_EQUAL("compare_swap key=2 address=8 operand=5 swap=4 reply_key=1",
                parsed({untagged(op::atomic_request, 1, 1,
                                 hex("00000002 00000001 00000002 0000000000000008 0000000000000004"
                                     "ffffffffffffffff 0000000000000005 ffffffffffffffff"))}));
    CHECK_EQUAL("read_response length=6 key=1 abcdef; atomic_response key=2 operand=3",
                parsed({tagged(op::read_response, 1, 0, ascii("abcdef")),
                        untagged(op::atomic_response, 3, 1, hex("00000002 0000000000000003"))}));
    CHECK_EQUAL("write more length=1 key=5 a; terminate 1101",
                parsed({tagged(op::write, 5, 0, ascii("a"), false), terminate(0x1101),
                        untagged(op::send, 0, 1)}));
}

DAPPLE_TEST(notices_are_only_writes_to_anyone_else) {
    const Octets status =
        tagged(op::write, 0, notice_at(3), hex("00000001 00000002 00000003 00000002"));
    CHECK_EQUAL("hello 7; ack 1 2; control 3 0 1",
                parsed({tagged(op::write, 0, notice_at(1) | 7), status}));
    CHECK_CONTAINS(parsed({status}, false), "write length=16");
    CHECK_EQUAL("write length=1 a", parsed({tagged(op::write, 0, 0, ascii("a"))}));
    CHECK_EQUAL("error 02ff", parsed({tagged(op::write, 0, notice_at(4))}));
    CHECK_EQUAL("error 02ff", parsed({tagged(op::write, 0, notice_at(2), hex("00"))}));
}

DAPPLE_TEST(each_broken_header_has_its_code) {
    const Octets send = untagged(op::send, 0, 1, ascii("ab"));
    const Octets write = tagged(op::write, 5, 0, ascii("ab"));
    CHECK_EQUAL("error 1206", parsed({with_byte(send, 0, 0x42)}));
    CHECK_EQUAL("error 1104", parsed({with_byte(write, 0, 0xc0)}));
    CHECK_EQUAL("error 0205", parsed({with_byte(send, 1, 0x83)}));
    CHECK_EQUAL("error 0206", parsed({untagged(12, 0, 1)}));
    CHECK_EQUAL("error 0206", parsed({tagged(op::send, 5, 0)}));
    CHECK_EQUAL("error 0206", parsed({untagged(op::write, 0, 1)}));
    CHECK_EQUAL("error 02ff", parsed({send.slice(0, 17)}));
    CHECK_EQUAL("error 1201", parsed({untagged(op::send, 1, 1)}));
    CHECK_EQUAL("error 1201", parsed({untagged(op::send, 0x100, 1)}));
    CHECK_EQUAL("error 1203", parsed({untagged(op::send, 0, 2)}));
    CHECK_EQUAL("error 1203", verdict_on({send, send}));
    CHECK_EQUAL("error 1203", verdict_on({send, read_request(2, 1, 1, 1)}));
    CHECK_EQUAL("error 1204", parsed({untagged(op::send, 0, 1, {}, 1)}));
    CHECK_EQUAL("error 1205", parsed({read_request(1, 1, 1, 1) + hex("00")}));
    CHECK_EQUAL("error 02ff", parsed({untagged(op::immediate, 0, 1, hex("00000000"))}));
    CHECK_EQUAL("error 02ff", parsed({untagged(op::terminate, 2, 1)}));
    CHECK_EQUAL("error 0206", parsed({fetch_add(1, 1, 1, 8, 1, 0x80)}));
}

DAPPLE_TEST(a_message_must_continue_where_it_stopped) {
    const Octets send = untagged(op::send, 0, 1, ascii("ab"), 0, false);
    const Octets write = tagged(op::write, 5, 0, ascii("ab"), false);
    CHECK_EQUAL("error 1204", verdict_on({send, untagged(op::send, 0, 1, {}, 3)}));
    CHECK_EQUAL("error 1203", verdict_on({send, untagged(op::send, 0, 2, {}, 2)}));
    CHECK_EQUAL("error 0206", verdict_on({send, read_request(1, 1, 1, 1)}));
    CHECK_EQUAL("error 1204", verdict_on({send, write, untagged(op::send, 0, 1)}));
    CHECK_EQUAL("error 1101", verdict_on({write, send, tagged(op::write, 5, 0)}));
    CHECK_EQUAL("error 1100", verdict_on({write, tagged(op::write, 6, 2)}));
    CHECK_EQUAL("error 1101", verdict_on({write, tagged(op::write, 5, 3)}));
}

DAPPLE_TEST(a_response_must_match_its_request) {
    const Octets read = tagged(op::read_response, 1, 0, ascii("abcdef"));
    const Octets atomic = untagged(op::atomic_response, 3, 1, hex("00000002 0000000000000000"));
    CHECK_EQUAL("error 1100", parsed({tagged(op::read_response, 2, 0, ascii("abcdef"))}));
    CHECK_EQUAL("error 1101", parsed({tagged(op::read_response, 1, 1, ascii("bcdef"))}));
    CHECK_EQUAL("error 1101", parsed({tagged(op::read_response, 1, 0, ascii("abcde"))}));
    CHECK_EQUAL("error 1101", parsed({tagged(op::read_response, 1, 0, ascii("abcdefg"), false)}));
    CHECK_EQUAL("error 0206", parsed({atomic}));
    CHECK_EQUAL("error 0206", verdict_on({read, read}));
    CHECK_EQUAL("error 02ff", verdict_on({read, with_byte(atomic, 21, 9)}));
    CHECK_EQUAL("error 0206", verdict_on({read, atomic, read}));
}

DAPPLE_TEST(no_flipped_bit_gets_through) {
    const Octets good = fpdu(untagged(op::send, 0, 1, ascii("hello")));
    for (size_t bit = 0; bit < good.size() * 8; ++bit) {
        const Context context("bit ", bit);
        Transcript transcript(true);
        // Enough follows for any length that it may now claim.
        transcript.feed(
            (with_byte(good, bit / 8, good[bit / 8] ^ 1 << bit % 8) + Octets(40'000)).bytes());
        CHECK_EQUAL(1, transcript.lines.size());
        CHECK_CONTAINS(transcript.lines[0], bit >= 20 * 8 ? "error 2002" : "error");
    }
}

// DAPPLE_TEST_SEED is the first seed, and DAPPLE_TEST_STREAMS how many to try.
DAPPLE_TEST(any_split_of_a_stream_gives_the_same_result) {
    const uint64_t first = count_from_environment("DAPPLE_TEST_SEED", 1);
    const uint64_t streams = count_from_environment("DAPPLE_TEST_STREAMS", 120);
    size_t bytes_placed = 0;
    for (uint64_t seed = first; seed < first + streams; ++seed) {
        const Context context("seed ", seed);
        std::mt19937_64 random(seed);
        const bool crc = seed % 2 == 0;
        const bool damaged = seed % 3 == 0;
        RandomStream stream(random, crc);
        if (damaged) stream.octets[random() % stream.octets.size() >> random() % 12] ^= 0x11;

        Transcript whole(crc);
        for (const OpenRequest& request : stream.open) whole.open.add(request);
        whole.feed(stream.octets.bytes());
        if (!damaged) CHECK_EQUAL(stream.lines, whole.lines.size());

        for (int round = 0; round < 8; ++round) {
            Transcript split(crc);
            for (const OpenRequest& request : stream.open) split.open.add(request);
            // The first round goes a byte at a time.
            split.feed_erratically(stream.octets.bytes(),
                                   [&](size_t limit) { return round == 0 ? 0 : random() % limit; });
            CHECK_EQUAL(whole.lines.size(), split.lines.size());
            for (size_t i = 0; i < whole.lines.size(); ++i)
                CHECK_EQUAL(whole.lines[i], split.lines[i]);
            CHECK(!split.tail_was_placed);
            bytes_placed += split.bytes_placed;
        }
    }
    CHECK(bytes_placed != 0);
}

}  // namespace dapple::test::iwarp
