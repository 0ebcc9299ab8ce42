// Connecting dtest's endpoint and taking its events.
#include "dtest/basic/link.hpp"

#include <bit>
#include <cinttypes>

#include "dtest/common/command.hpp"

namespace dapple::tools::basic {
namespace {

constexpr DAT_COUNT spare_depth = 8;
constexpr std::uint64_t sync_cookie = 0xaaaa;

// A sweep by powers of two ends at the first power that is not below the size.
std::size_t capacity(const Options& options) {
    return options.sweep && options.sweep_step == 0 ? std::bit_ceil(options.size) : options.size;
}

DAT_COUNT request_depth(const Options& options) {
    return static_cast<DAT_COUNT>(options.signal_every) + spare_depth;
}

std::vector<std::byte> counting_from(int first) {
    std::vector<std::byte> bytes(48);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(first++);
    return bytes;
}

}  // namespace

Link::Link(const Options& options, Bootstrap& bootstrap)
    : outgoing(bootstrap.pz, capacity(options), outgoing_filler),
      incoming(bootstrap.pz, capacity(options), incoming_filler),
      options_(options),
      bootstrap_(bootstrap),
      syncs_region_(bootstrap.pz, syncs_),
      cno_(options.use_cno ? dat::Cno(bootstrap.ia) : dat::Cno()),
      receives_(bootstrap.ia, dat::Streams::transfers, spare_depth, cno_),
      requests_(bootstrap.ia, dat::Streams::transfers, request_depth(options), cno_) {
    advertise(incoming);
}

void Link::advertise(Buffer& buffer) {
    syncs_.out = swap_network_order(buffer.region.remote(buffer.first(options_.size)));
}

const dat::Ep& Link::prepare() {
    ep_.close();
    while (receives_.poll()) continue;  // discards the receives that a refused attempt flushed
    ep_ = dat::Ep(bootstrap_.pz, receives_, requests_, bootstrap_.connections,
                  {.receives = spare_depth, .requests = request_depth(options_), .segments = 1});
    for (std::size_t i = 0; i < syncs_.in.size(); ++i) {
        ep_.receive(syncs_region_.local(syncs_.in[i]), {.cookie = i});
    }
    return ep_;
}

void Link::open() {
    bootstrap_.establish(
        [this]() -> const dat::Ep& { return prepare(); },
        {counting_from(1), counting_from(2), options_.shared_options(), options_.accept_delay});
    send_sync();
    receive_sync();
}

void Link::send_sync(bool last) {
    ep_.send(syncs_region_.local(syncs_.out), {.cookie = sync_cookie});
    complete(sync_cookie, sizeof(dat::Remote), last);
}

void Link::receive_sync() {
    receive(syncs_received_, sizeof(dat::Remote));
    const dat::Remote key = swap_network_order(syncs_.in.at(syncs_received_));
    if (syncs_received_++ == 0) peer_ = key;
    if (key.segment_length != options_.size) {
        fail("the peer's size is %u and ours is %zu: give both sides the same options",
             key.segment_length, options_.size);
    }
    if (key.virtual_address != peer_.virtual_address || key.rmr_context != peer_.rmr_context) {
        fail("message %zu does not repeat the peer's key", syncs_received_);
    }
}

void Link::receive_immediate(std::uint32_t immediate) {
    const auto arrived = dat::expect<dat::WriteImmediateReceived>(next(receives_));
    check(arrived, syncs_received_++, options_.size);
    if (arrived.immediate != immediate) {
        fail("the immediate data is 0x%x, not 0x%x", arrived.immediate, immediate);
    }
}

void Link::receive(std::uint64_t cookie, std::size_t length) {
    check(dat::expect<dat::Completed>(next(receives_)), cookie, length);
}

bool Link::is_flushed(const DAT_EVENT& event) {
    return event.event_data.dto_completion_event_data.status == DAT_DTO_ERR_FLUSHED;
}

void Link::check(const dat::Transfer& done, std::uint64_t cookie, std::size_t length) const {
    if (done.ep != ep_.get()) fail("a completion names another endpoint");
    if (done.cookie != cookie || done.length != length) {
        fail("a completion has cookie %" PRIu64 " and length %u, not %" PRIu64 " and %zu",
             done.cookie, done.length, cookie, length);
    }
}

DAT_EVENT Link::next(const dat::Evd& evd) const {
    // The peer may first have a whole stream of writes to make, so the wait has no time limit and
    // fails only if the peer has gone.
    constexpr std::chrono::seconds check_period{2};
    DAT_EVENT event;
    const bool dequeues = options_.poll || options_.use_cno;
    for (bool gone = false;; gone = bootstrap_.peer_is_gone()) {
        for (const auto until = Clock::now() + check_period; Clock::now() < until;) {
            if (dequeues ? evd.poll(event) : evd.wait(event, check_period)) return event;
            if (options_.use_cno) cno_.wait(check_period);
        }
        if (gone) fail("the peer has gone: see its output for the reason");
    }
}

}  // namespace dapple::tools::basic
