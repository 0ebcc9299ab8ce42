// Unreliable datagrams: each side resolves the other's address N times, then sends N datagrams.
//
// A connect's private data is the index of the endpoint that it wants, and the accept echoes it.
// Without -m that is always 0. With it, connect i wants endpoint i, and comes from the client's
// endpoint i or the server's endpoint 0.
#include <endian.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>

#include "dtest/common/command.hpp"
#include "dtest/extended/tests.hpp"

namespace dapple::tools::extended {
namespace {

using namespace std::chrono_literals;

class DatagramTest {
public:
    DatagramTest(const Options& options, Bootstrap& bootstrap)
        : options_(options),
          bootstrap_(bootstrap),
          count_(options.datagram_connects),
          many_(options.endpoint_per_connect),
          slots_(count_ + 1),
          region_(bootstrap.pz, slots_),
          transfers_(bootstrap.ia, dat::Streams::transfers, static_cast<DAT_COUNT>(2 * count_)),
          addresses_(many_ ? count_ : 1) {
        const auto depth = static_cast<DAT_COUNT>(count_);
        for (std::size_t i = 0; i < addresses_.size(); ++i) {
            endpoints_.emplace_back(
                bootstrap.pz, transfers_, bootstrap.connections,
                dat::EpOptions{.receives = many_ ? 1 : depth,
                               .requests = i == 0 ? depth : 1,
                               .segments = 1,
                               .datagram = true,
                               .max_message_size = static_cast<DAT_SEG_LENGTH>(options.size)});
        }
        for (std::uint32_t i = 0; i < count_; ++i) {
            endpoints_[index_of(i)].receive(region_.local(slots_[i]), {.cookie = i});
        }
    }

    void run() {
        bootstrap_.require_reachable_peer();
        resolve();
        std::printf("resolved %u addresses each way\n", count_);
        exchange();
        std::printf("sent and received %u datagrams\n", count_);
        print_counters(options_, bootstrap_, endpoints_, transfers_);
        for (std::uint32_t i = 0; i < addresses_.size(); ++i)
            source(i).free_address(*addresses_[i]);
    }

private:
    struct Slot {
        std::byte header[dat::DatagramReceived::header_size];
        dat::Remote key;  // the payload: a region's key, of which only the length is used
    };

    std::uint32_t index_of(std::uint32_t connect) const { return many_ ? connect : 0; }
    const dat::Ep& source(std::uint32_t index) const {
        return endpoints_[bootstrap_.is_client() ? index : 0];
    }
    std::uint32_t index_in(dat::PrivateData data) const {
        const std::uint32_t index = be32toh(data.as<std::uint32_t>());
        if (index >= endpoints_.size()) {
            fail("the peer names endpoint %u of %zu: give both sides the same -u, -U and -m", index,
                 endpoints_.size());
        }
        return index;
    }
    std::uint32_t index_of_handle(DAT_EP_HANDLE ep) const {
        for (std::uint32_t i = 0; i < endpoints_.size(); ++i) {
            if (endpoints_[i].get() == ep) return i;
        }
        fail("an event names another endpoint");
    }

    void connect(std::uint32_t index) const {
        source(index).connect(bootstrap_.peer(),
                              bootstrap_.is_client() ? server_qualifier : client_qualifier,
                              htobe32(index), step_timeout);
    }
    void connect_all() const {
        for (std::uint32_t i = 0; i < count_; ++i) connect(index_of(i));
    }

    void on_request(const dat::ConnectionRequest& request) {
        if (!request.datagram) {
            request.reject();
            fail("the peer is not testing datagrams: give both sides the same -u, -U and -m");
        }
        const std::uint32_t index = index_in(request.private_data());
        endpoints_[index].accept(request, htobe32(index));
        // The client's first request shows that it is listening.
        if (++accepted_ == 1 && !bootstrap_.is_client()) connect_all();
    }

    void on_resolved(const dat::AddressResolved& resolved) {
        const dat::Ep& ep = endpoints_[index_of_handle(resolved.ep)];
        if (resolved.address.ah == nullptr) fail("an event has no address handle");
        bool kept = false;
        if (!resolved.passive) {
            const std::uint32_t index = index_in(resolved.private_data);
            if (&ep != &source(index)) fail("an address arrived on the wrong endpoint");
            kept = !addresses_[index];
            if (kept) addresses_[index] = resolved.address;
        }
        if (!kept) ep.free_address(resolved.address);
        ep.free_context(resolved.context);
        if (++(resolved.passive ? passive_ : active_) > count_) fail("an address arrived twice");
    }

    // A stock server listens only after sending its greeting, so the client retries a failed
    // connect.
    void on_failed(const dat::ConnectionFailed& failed) const {
        if (!bootstrap_.is_client() || failed.event_number == DAT_IB_UD_CONNECTION_REJECT_EVENT ||
            Clock::now() > start_ + server_patience || bootstrap_.peer_is_gone()) {
            throw std::system_error(failed.error(), "resolving " + bootstrap_.peer().to_string());
        }
        usleep(20'000);
        connect(index_of_handle(failed.ep));
    }

    void resolve() {
        if (bootstrap_.is_client()) {
            listener_ = dat::Psp(bootstrap_.ia, bootstrap_.requests, client_qualifier);
            connect_all();
        }
        while (active_ < count_ || passive_ < count_) {
            // This is sampled before polling, since a peer that has finished may have left events
            // queued.
            const bool gone = bootstrap_.peer_is_gone();
            for (DAT_EVENT event; bootstrap_.requests.poll(event);) {
                on_request(dat::expect<dat::ConnectionRequest>(event));
            }
            if (const auto event = bootstrap_.connections.wait_for(gone ? 1000ms : 5ms)) {
                std::visit(
                    dat::Overloaded{
                        [&](const dat::AddressResolved& resolved) { on_resolved(resolved); },
                        [&](const dat::ConnectionFailed& failed) { on_failed(failed); },
                        [](const auto&) { fail("a datagram endpoint got a connection's event"); }},
                    *event);
            } else if (gone || Clock::now() > start_ + step_timeout) {
                fail("of %u connects each way, %u of ours and %u of the peer's were resolved",
                     count_, active_, passive_);
            }
        }
    }

    void exchange() {
        Slot& outgoing = slots_.back();
        outgoing.key = swap_network_order({0, static_cast<DAT_SEG_LENGTH>(options_.size), 0});
        for (std::uint32_t i = 0; i < count_; ++i) {
            const auto& address = addresses_[index_of(i)];
            if (!address) fail("the peer's endpoint %u was never resolved", i);
            source(index_of(i)).send_to(region_.local(outgoing.key), *address, {.cookie = count_});
        }
        std::uint32_t sent = 0;
        std::uint32_t received = 0;
        while (sent < count_ || received < count_) {
            DAT_EVENT event;
            if (!transfers_.wait(event, server_patience)) {
                fail("of %u datagrams, %u were sent and %u received", count_, sent, received);
            }
            if (event.event_data.dto_completion_event_data.user_cookie.as_64 == count_) {
                dat::expect<dat::DatagramSent>(event);
                ++sent;
            } else {
                check(dat::expect<dat::DatagramReceived>(event));
                ++received;
            }
        }
    }

    void check(const dat::DatagramReceived& arrived) const {
        if (arrived.cookie >= count_ || arrived.ep != endpoints_[index_of(arrived.cookie)].get() ||
            arrived.length != sizeof(Slot)) {
            fail("a datagram arrived with cookie %" PRIu64
                 " and length %u, or on the wrong endpoint",
                 arrived.cookie, arrived.length);
        }
        const DAT_SEG_LENGTH size = swap_network_order(slots_[arrived.cookie].key).segment_length;
        if (size != options_.size) {
            fail("a datagram gives the size %u, not %zu: give both sides the same -b", size,
                 options_.size);
        }
    }

    const Options& options_;
    Bootstrap& bootstrap_;
    const std::uint32_t count_;
    const bool many_;
    const Clock::time_point start_ = Clock::now();
    std::vector<Slot> slots_;  // one for each receive, and one to send from
    const dat::Lmr region_;
    const dat::Evd transfers_;
    std::vector<std::optional<DAT_IB_ADDR_HANDLE>> addresses_;  // by the peer's endpoint
    std::vector<dat::Ep> endpoints_;
    dat::Psp listener_;
    std::uint32_t accepted_ = 0;
    std::uint32_t active_ = 0;
    std::uint32_t passive_ = 0;
};

}  // namespace

void test_datagrams(const Options& options, Bootstrap& bootstrap) {
    DatagramTest(options, bootstrap).run();
}

}  // namespace dapple::tools::extended
