// Many peers, many handles, lost packets and peers that vanish.
#include <list>
#include <set>

#include "tests/datagram/station.hpp"
#include "tests/support/os/usage.hpp"

namespace dapple::test {
namespace {

// Makes the IA open its socket.
int socket_of(Station& station) {
    const Resolved self = resolve(station.ep, station, station.ep);
    station.ep.release(self.active);
    station.ep.release(self.passive);
    return udp_sockets().at(0);
}

// Takes connection events and requests until it has had so many of each. Private data is a rank.
void resolve_with_all(Station& self, size_t rank, size_t connects, size_t accepts) {
    std::set<std::string> requested;
    std::set<std::string> active;
    std::set<std::string> passive;
    const auto once = [](std::set<std::string>& seen, std::string_view peer) {
        if (!seen.emplace(peer).second) fail(text("a second event about rank ", peer));
    };
    while (active.size() < connects || passive.size() < accepts) {
        const DAT_EVENT event = self.ep.connection.next();
        if (int{event.event_number} == DAT_IB_UD_CONNECTION_REQUEST_EVENT) {
            const DAT_CR_HANDLE request = event.event_data.cr_arrival_event_data.cr_handle;
            once(requested, request_data(request));
            self.ep.accept(request, text(rank));
            continue;
        }
        CHECK_EQUAL(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, event.event_number);
        const Resolution got(event);
        once(got.type == DAT_IB_UD_REMOTE_AH ? active : passive, got.data);
        self.ep.release(got);
    }
    CHECK_EQUAL(connects, active.size());
    CHECK_EQUAL(accepts, requested.size());
}

// A station with a lossy socket, whose requests and connection events come to one EVD.
struct Rank : Station {
    Rank() {
        drop_arrivals(socket_of(*this), 10);
        ep = datagram_endpoint({.connection = evd(DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG)});
        listener.close();
        CHECK_OK(dat_psp_create(ia, listener.service.qualifier, ep.connection.handle,
                                DAT_PSP_CONSUMER_FLAG, &listener.handle));
    }
};

// This does not apply to verbs: nothing drops a device's packets to itself.
DAPPLE_IA_TEST(thirty_two_processes_resolve_each_other_through_loss_and_leave_nothing, on_soft) {
    constexpr size_t ranks = 32;
    // The last rank is this process. All connect to it too, and it outlives them to check for
    // leaks.
    using Services = std::array<Service, ranks + 1>;
    std::list<Peer> peers;
    for (size_t rank = 0; rank < ranks; ++rank) {
        peers.emplace_back([rank](Channel& parent) {
            Rank self;
            parent.put(self.listener.service);
            const auto services = parent.get<Services>();
            for (size_t other = 0; other < services.size(); ++other) {
                if (other != rank) self.ep.ask(services[other], text(rank));
            }
            resolve_with_all(self, rank, ranks, ranks - 1);
            parent.put(counter(self.ia, "retransmissions"));
            parent.await();
            self.ep.connection.expect_empty();
        });
    }
    set_setting("DAPL_PEER_TIMEOUT_MS", "3000");
    Rank self;
    Services services{};
    size_t next = 0;
    for (Peer& peer : peers) services[next++] = peer.get<Service>();
    services[next] = self.listener.service;
    for (Peer& peer : peers) peer.put(services);

    resolve_with_all(self, ranks, 0, ranks);
    uint64_t retransmissions = 0;
    for (Peer& peer : peers) retransmissions += peer.get<uint64_t>();
    for (Peer& peer : peers) peer.notify();
    for (Peer& peer : peers) peer.join();
    note(text(ranks * ranks, " connects, ", retransmissions, " retransmissions"));
    CHECK(retransmissions != 0);
    self.ep.connection.expect_empty();
    CHECK(counter(self.ia, "records_made") >= 2 * ranks);
    sleep_until([&] { return self.records() == 0; }, "the last record to go");
}

DAPPLE_IA_TEST(ten_thousand_handles_take_little_memory_and_no_descriptors, has_datagrams) {
    const auto count = static_cast<int64_t>(rounds(10'000));
    constexpr int64_t batch = 100;
    allow_time(std::chrono::minutes(5));
    // Each side measures itself, and frees nothing.
    const auto measure = [count](Station& self, const char* side,
                                 const std::function<void()>& step) {
        for (int64_t i = 0; i < batch; ++i) step();
        const int descriptors = count_descriptors();
        const int64_t before = heap_bytes();
        for (int64_t i = 0; i < count; ++i) step();
        const int64_t each = (heap_bytes() - before) / count;
        note(text(side, ": ", each, " bytes for each handle and its context"));
        // ucm also keeps a record of each handshake, until DAPL_UCM_WAIT_TIME has passed.
        const int64_t record = self.attribute("DAT_IB_PROVIDER_NAME") == "UCM" ? 512 : 0;
        CHECK_AT_MOST(511 + record, each);
        // A lookup's connection may be open at either moment.
        CHECK_AT_MOST(descriptors + 2, count_descriptors());
        CHECK_EQUAL(batch + count, counter(self.ep.handle, "addresses_resolved"));
    };
    Peer peer([&](Channel& parent) {
        Station self;
        parent.put(self.listener.service);
        measure(self, "accepting", [&] {
            self.ep.accept(self.next_request(), "rank");
            self.ep.expect(DAT_IB_UD_PASSIVE_REMOTE_AH);
        });
        parent.await();
    });
    Station self;
    const auto service = peer.get<Service>();
    int64_t taken = 0;
    measure(self, "connecting", [&] {
        if (taken++ % batch == 0) {
            for (int64_t i = 0; i < batch; ++i) self.ep.ask(service, "rank");
        }
        self.ep.expect(DAT_IB_UD_REMOTE_AH);
    });
    peer.notify();
}

// This does not apply to verbs: the kernel repeats a request for a minute, so it takes too long.
DAPPLE_IA_TEST(what_is_kept_of_a_peer_that_vanished_is_reclaimed, on_soft) {
    Peer peer([](Channel& parent) {
        const Station self;
        const auto service = parent.get<Service>();
        for (int i = 0; i < 2; ++i) self.ep.ask(service);
        parent.await();
    });
    set_setting("DAPL_PEER_TIMEOUT_MS", "1000");
    Station self;
    peer.put(self.listener.service);
    const DAT_CR_HANDLE answered = self.next_request();
    const DAT_CR_HANDLE undecided = self.next_request();
    peer.kill();
    self.ep.accept(answered);
    self.ep.connection.next();
    sleep_until([&] { return self.records() == 0; }, "the records to go");
    self.ep.accept(undecided);
    self.ep.expect(DAT_IB_UD_CONNECT_ERROR);
}

// This does not apply to verbs: there the kernel takes a minute to give up.
DAPPLE_IA_TEST(a_connect_with_no_timeout_ends_when_its_peer_dies, on_soft) {
    Peer peer([](Channel& parent) {
        const Station self;
        parent.put(self.listener.service);
        parent.await();
        self.next_request();
        parent.meet();
        parent.await();
    });
    set_setting("DAPL_PEER_TIMEOUT_MS", "3000");
    const Station self;
    self.ep.ask(peer.get<Service>());
    peer.notify();
    peer.meet();
    peer.kill();
    self.ep.expect(DAT_IB_UD_CONNECT_ERROR);
}

DAPPLE_IA_TEST(an_ia_that_is_closing_repeats_an_answer_that_was_lost, on_soft) {
    Station a;
    const int socket = socket_of(a);
    Station b;
    a.ep.ask(b.listener.service);
    const DAT_CR_HANDLE request = b.next_request();
    drop_arrivals(socket, 100);
    b.ep.accept(request, "at last");
    // The old filter has dropped it within the call. Whether `a` asks again first is left to
    // chance.
    drop_arrivals(socket, 0);
    b.close();
    CHECK_EQUAL("at last", a.ep.expect(DAT_IB_UD_REMOTE_AH).data);
}

}  // namespace
}  // namespace dapple::test
