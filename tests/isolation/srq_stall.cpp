// Stopped clients do not keep the receives of an SRQ from a healthy one, and lose no message.
#include <algorithm>
#include <deque>

#include "tests/isolation/fixtures.hpp"

namespace dapple::test {
namespace {

constexpr DAT_COUNT srq_depth = 32;
constexpr size_t stopped_count = 16;
constexpr size_t window = 16;

// Streams from one notification to the next, and then reports how many messages it has sent in all.
void run_client(Channel& server, size_t index, size_t size) {
    Adapter adapter;
    const Endpoint endpoint = connect_to(server, adapter.endpoint());
    const Buffer out = adapter.buffer(window * size);
    for (size_t sent = 0, completed = 0; server.get<bool>();) {
        while (!server.readable()) {
            if (sent - completed == window) endpoint.requests.expect_completion(completed++);
            endpoint.send(out.slot(sent % window, size).fill(sent, index), sent);
            ++sent;
        }
        server.await();
        while (completed < sent) endpoint.requests.expect_completion(completed++);
        server.put(sent);
    }
}

class Server {
public:
    Server(std::deque<Peer>& clients, size_t size)
        : clients_(clients), size_(size), in_(adapter_.buffer(srq_depth * size)) {
        for (Peer& client : clients) {
            const Endpoint endpoint = adapter_.endpoint({.srq = srq_, .receives = receives_});
            endpoints_.push_back(accept_from(client, adapter_, endpoint).handle);
        }
        for (uint64_t slot = 0; slot < srq_depth; ++slot) unposted_.push_back(slot);
    }

    DAT_COUNT available() const { return available_receives(srq_); }
    void set_reposting(bool reposting) { reposting_ = reposting; }

    void serve_until(const std::function<bool()>& condition, const char* what, Where where = {}) {
        sleep_until(
            [&] {
                for (int i = 0; i < srq_depth && take_message(); ++i) continue;
                return condition();
            },
            what, where);
    }

    void start_stream(size_t client) {
        const size_t goal = arrived_[client] + 2 * window;
        clients_[client].put(true);
        serve_until([&] { return arrived_[client] >= goal; }, "a client to be served");
    }

    void finish_stream(size_t client) {
        clients_[client].notify();
        serve_until([&] { return clients_[client].readable(); }, "a client's Sends to complete");
        const auto sent = clients_[client].get<size_t>();
        serve_until([&] { return arrived_[client] >= sent; }, "a client's last message");
        CHECK_EQUAL(sent, arrived_[client]);
    }

private:
    bool take_message() {
        for (; reposting_ && !unposted_.empty(); unposted_.pop_back()) {
            post_shared_receive(srq_, in_.slot(unposted_.back(), size_), unposted_.back());
        }
        const std::optional<DAT_EVENT> event = receives_.try_dequeue();
        if (!event) return false;
        const auto completion = dto(*event);
        CHECK_EQUAL(DAT_DTO_SUCCESS, completion.status);
        CHECK_EQUAL(size_, completion.transfered_length);
        const auto client = static_cast<size_t>(
            std::ranges::find(endpoints_, completion.ep_handle) - endpoints_.begin());
        in_.slot(completion.user_cookie.as_64, size_).expect_pattern(arrived_.at(client)++, client);
        unposted_.push_back(completion.user_cookie.as_64);
        return true;
    }

    std::deque<Peer>& clients_;
    size_t size_;
    Adapter adapter_;
    Buffer in_;
    DAT_SRQ_HANDLE srq_ = adapter_.srq(srq_depth);
    Evd receives_ = adapter_.evd(DAT_EVD_DTO_FLAG, srq_depth);
    std::vector<DAT_EP_HANDLE> endpoints_;
    std::array<size_t, stopped_count + 1> arrived_{};
    std::vector<uint64_t> unposted_;
    bool reposting_ = true;
};

void expect_service_beside_stopped_clients(size_t size) {
    become_ordinary_user();
    constexpr size_t healthy = stopped_count;
    std::deque<Peer> clients;
    for (size_t i = 0; i <= healthy; ++i) {
        clients.emplace_back([=](Channel& server) { run_client(server, i, size); });
    }
    Server server(clients, size);
    for (size_t i = 0; i <= healthy; ++i) {
        const Context context(i, " clients stopped");
        server.start_stream(i);
        if (i != healthy) clients[i].stop();
    }
    server.finish_stream(healthy);
    server.serve_until([&] { return server.available() >= srq_depth - DAT_COUNT{stopped_count}; },
                       "unused receives to return to the SRQ");

    // The stopped clients continue while the SRQ is empty.
    server.start_stream(healthy);
    server.set_reposting(false);
    server.serve_until([&] { return server.available() == 0; }, "the SRQ to run empty");
    for (const Peer& client : clients) client.resume();
    settle(std::chrono::milliseconds(100));
    server.set_reposting(true);
    for (size_t i = 0; i <= healthy; ++i) server.finish_stream(i);
    for (Peer& client : clients) client.put(false);
}

}  // namespace

DAPPLE_IA_TEST(clients_stopped_among_short_messages_starve_nobody, on_soft) {
    expect_service_beside_stopped_clients(64);
}

DAPPLE_IA_TEST(clients_stopped_among_long_messages_starve_nobody, on_soft) {
    expect_service_beside_stopped_clients(100'000);
}

}  // namespace dapple::test
