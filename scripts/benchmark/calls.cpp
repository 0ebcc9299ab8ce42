// The four fast-path calls, each repeated in a function that callgrind counts: calls IA COUNT.
#include <dat2/dat.hpp>

#include "dtest/common/command.hpp"

// Callgrind finds these functions by name, so they must not be mangled, inlined or cloned.
#define COUNTED extern "C" [[gnu::noinline, gnu::used, gnu::visibility("default")]] void

COUNTED count_receive(const dat::Ep& ep, const dat::Local& into, int count) {
    while (count-- > 0) ep.receive(into);
}

COUNTED count_send(const dat::Ep& ep, const dat::Local& from, int count) {
    while (count-- > 0) ep.send(from);
}

COUNTED count_event(const dat::Evd& evd, int count) {
    for (DAT_EVENT event; count-- > 0;) {
        if (!evd.poll(event)) dapple::tools::fail("a receive had not completed");
    }
}

COUNTED count_empty(const dat::Evd& evd, int count) {
    for (DAT_EVENT event; count-- > 0;) {
        if (evd.poll(event)) dapple::tools::fail("the dispatcher was not empty");
    }
}

namespace {

void calls(int argc, char** argv) {
    if (argc != 3) dapple::tools::fail("give an IA and a count");
    const auto count = static_cast<int>(dapple::tools::parse_number("COUNT", argv[2], 1, 4096));
    constexpr std::chrono::seconds timeout{60};

    const dat::Ia ia(argv[1]);
    const dat::Pz pz(ia);
    std::uint64_t words[2] = {};
    const dat::Lmr region(pz, words);
    const dat::Evd sent(ia, dat::Streams::transfers, 2 * count);
    const dat::Evd received(ia, dat::Streams::transfers, 2 * count);
    const dat::Evd requests(ia, dat::Streams::requests);
    const dat::Evd connections(ia, dat::Streams::connections);
    const dat::EpOptions options{.receives = count, .requests = count, .segments = 1};
    const dat::Ep sender(pz, received, sent, connections, options);
    const dat::Ep receiver(pz, received, sent, connections, options);
    const dat::Psp listener(ia, requests);
    sender.connect(ia.address(), listener.qualifier(), {}, timeout);
    receiver.accept(requests.expect<dat::ConnectionRequest>(timeout));
    connections.expect<dat::Established>(timeout);
    connections.expect<dat::Established>(timeout);

    for (int pass = 0; pass < 15; ++pass) {  // the first few pay for what is set up lazily
        count_receive(receiver, region.local(words[0]), count);
        count_send(sender, region.local(words[1]), count);
        for (int i = 0; i < count; ++i) sent.expect<dat::Completed>(timeout);
        count_event(received, count);
        count_empty(received, count);
    }
}

}  // namespace

int main(int argc, char** argv) { return dapple::tools::run_command("calls", calls, argc, argv); }
