// What a connection costs.
#include <sys/resource.h>

#include <set>

#include "tests/support/os/sandbox.hpp"
#include "tests/support/os/usage.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

// Two IAs, and any number of connections between them that share their EVDs.
class Connections {
public:
    explicit Connections(const std::string& name) : a_(name), b_(name) { add_batch(); }

    void add_batch() {
        for (size_t i = 0; i < batch; ++i) {
            start_connect(clients_.emplace_back(a_.endpoint(near_)), listener_.service);
        }
        for (size_t i = 0; i < batch; ++i) {
            const Endpoint& server = servers_.emplace_back(b_.endpoint(far_));
            CHECK_OK(dat_cr_accept(listener_.next_request(), server.handle, 0, nullptr));
        }
        for (size_t i = 0; i < batch; ++i) {
            near_.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
            far_.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
        }
    }

    void add(size_t count) {
        for (size_t made = 0; made < count; made += batch) add_batch();
    }

    // Requests may be accepted in any order, but only within a batch.
    void send_on_each() {
        for (size_t first = 0; first < clients_.size(); first += batch) {
            for (size_t i = 0; i < batch; ++i) servers_[first + i].receive(in_.slot(i, word_size));
            for (size_t i = 0; i < batch; ++i) {
                out_.set_word(first + i, i);
                clients_[first + i].send(out_.slot(i, word_size));
            }
            for (size_t i = 0; i < batch; ++i) {
                near_.requests.expect_completion(0);
                far_.receives.expect_completion(0);
            }
            std::set<uint64_t> senders;
            for (size_t i = 0; i < batch; ++i) senders.insert(in_.word(i));
            for (size_t i = 0; i < batch; ++i) CHECK(senders.contains(first + i));
        }
    }

private:
    static constexpr size_t batch = 50;
    static constexpr size_t word_size = sizeof(uint64_t);

    Adapter a_;
    Adapter b_;
    const Listener listener_{b_};
    const EndpointOptions near_ = sharing_evds(a_.endpoint());
    const EndpointOptions far_ = sharing_evds(b_.endpoint());
    const Buffer out_ = a_.buffer(batch * word_size);
    const Buffer in_ = b_.buffer(batch * word_size);
    std::vector<Endpoint> clients_;
    std::vector<Endpoint> servers_;
};

// Returns the heap that each end of an idle connection takes, measured in a fresh process. Both
// links lend their data buffers from a pool, which is not on the heap.
int64_t memory_of_a_connection(const std::string& name) {
    constexpr int64_t count = 400;
    Peer process([&](Channel& parent) {
        Connections connections(name);
        connections.send_on_each();
        const int64_t before = heap_bytes();
        connections.add(count);
        connections.send_on_each();
        parent.put((heap_bytes() - before) / (2 * count));
    });
    const auto bytes = process.get<int64_t>();
    note(text(name, ": ", bytes, " bytes"));
    return bytes;
}

}  // namespace

DAPPLE_TEST(ten_thousand_connections_take_no_descriptor) {
    enter_own_network();
    const rlimit limit{64, 64};
    CHECK_EQUAL(0, setrlimit(RLIMIT_NOFILE, &limit));
    Connections connections("dapl-flow");
    connections.send_on_each();
    const int descriptors = count_descriptors();
    connections.add(10'000);
    connections.send_on_each();
    CHECK_EQUAL(descriptors, count_descriptors());
}

DAPPLE_TEST(an_idle_connection_takes_less_memory_than_over_tcp) {
    enter_own_network();
    require_descriptors(1024);
    // Only root can read the kernel's sizes. A TCP socket, with its inode and file, takes over
    // this.
    constexpr int64_t kernel_socket = 3 * kib;
    const int64_t over_tcp = memory_of_a_connection("dapl-tcp") + kernel_socket;
    CHECK_AT_MOST(over_tcp, memory_of_a_connection("dapl-flow"));
}

}  // namespace dapple::test
