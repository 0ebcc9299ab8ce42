#include <cstring>
#include <deque>
#include <map>

#include "tests/isolation/storage.hpp"

namespace dapple::test::storage {
namespace {

constexpr DAT_COUNT srq_depth = 8;
constexpr size_t slots_of_each_memory = 8;

struct Connection {
    Endpoint endpoint;
    std::optional<size_t> client = {};
    std::optional<size_t> slot = {};
    uint64_t sequence = 0;
    size_t replies_outstanding = 0;
    bool evicted = false;
};

class Server {
public:
    Server(Channel& control, Scoreboard& scoreboard) : control_(control), scoreboard_(scoreboard) {
        const std::array pools{
            adapter_.buffer(slots_of_each_memory * slot_size, Memory::ordinary),
            adapter_.buffer(slots_of_each_memory * slot_size, Memory::allocator)};
        for (size_t i = 0; i < 2 * slots_of_each_memory; ++i) {
            slots_.push_back(pools[i % 2].slot(i / 2, slot_size));
            free_slots_.push_back(i);
        }
        replies_ = adapter_.buffer(slots_.size() * sizeof(Buffer));
        std::memcpy(replies_.data, slots_.data(), replies_.size);
        for (uint64_t i = 0; i < srq_depth; ++i) post_receive(i);
        CHECK_OK(dat_cno_create(adapter_.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno_));
        for (const Evd& evd : {listener_.requests, receives_, sends_, connections_, commands_}) {
            CHECK_OK(dat_evd_modify_cno(evd.handle, cno_));
        }
    }

    void run() {
        control_.put(listener_.service);
        // Each job has a Thread, whose failure ends the process at once.
        Thread serving([this] {
            const Context context("the server");
            while (!finishing_ || !by_handle_.empty()) handle_next_event();
        });
        Thread([this] { relay_commands(); }).join();
        serving.join();
        CHECK_EQUAL(srq_depth, available_receives(srq_));
        for (const Buffer& slot : slots_) slot.expect_clear();
    }

private:
    // Commands become software events, so that the server waits for nothing but its CNO.
    void relay_commands() {
        do {
            // get() has a deadline, and in a long run minutes may pass between two commands.
            control_.await_readable();
            command_ = control_.get<size_t>();
            DAT_EVENT event{};
            event.event_number = DAT_SOFTWARE_EVENT;
            CHECK_OK(dat_evd_post_se(commands_.handle, &event));
        } while (command_ != client_count);
    }

    void handle_next_event() {
        Evd ready;
        CHECK_OK(dat_cno_wait(cno_, static_cast<DAT_TIMEOUT>(patience().count()), &ready.handle));
        const std::optional<DAT_EVENT> event = ready.try_dequeue();
        if (!event) return;
        if (ready.handle == receives_.handle) return on_receive(*event);
        if (ready.handle == sends_.handle) return on_reply_completed(*event);
        if (ready.handle == commands_.handle) return on_command();
        if (ready.handle == listener_.requests.handle) return on_request(*event);
        if (event->event_number != DAT_CONNECTION_EVENT_ESTABLISHED) on_end(*event);
    }

    void on_request(const DAT_EVENT& event) {
        const Endpoint endpoint = adapter_.endpoint(
            {.srq = srq_, .receives = receives_, .requests = sends_, .connection = connections_});
        by_handle_.emplace(endpoint.handle, Connection{endpoint});
        CHECK_OK(dat_cr_accept(event.event_data.cr_arrival_event_data.cr_handle, endpoint.handle, 0,
                               nullptr));
    }

    void on_receive(const DAT_EVENT& event) {
        const auto completion = dto(event);
        const uint64_t index = completion.user_cookie.as_64;
        if (completion.status != DAT_DTO_ERR_FLUSHED) {
            CHECK_EQUAL(DAT_DTO_SUCCESS, completion.status);
            on_message(by_handle_.at(completion.ep_handle),
                       inbox_.slot(index, longest_message).first(completion.transfered_length));
        }
        post_receive(index);
    }

    void on_message(Connection& connection, const Buffer& message) {
        Header header{};
        std::memcpy(&header, message.data, sizeof header);
        const Context context("message ", header.sequence, " of client ", header.client);
        CHECK_EQUAL(connection.sequence++, header.sequence);
        CHECK_EQUAL(header.length, message.size);
        message.slice(data_offset, message.size - data_offset).expect_pattern(header.seed);
        connection.client = header.client;
        if (connection.slot) {
            const Buffer& slot = slots_[*connection.slot];
            CHECK_EQUAL(header.sequence, slot.word());
            slot.slice(data_offset, header.written).expect_pattern(header.seed);
            release_slot(*connection.slot, data_offset + header.written);
        }
        const size_t lent = take_slot();
        connection.slot = lent;
        connection.endpoint.send(replies_.slot(lent, sizeof(Buffer)));
        ++connection.replies_outstanding;
    }

    void on_reply_completed(const DAT_EVENT& event) {
        CHECK(by_handle_.at(dto(event).ep_handle).replies_outstanding-- > 0);
    }

    void on_command() {
        const size_t client = command_;
        finishing_ = client == client_count;
        if (finishing_) return;
        for (auto& [handle, connection] : by_handle_) {
            if (connection.client != client) continue;
            ++scoreboard_.unnoticed_evictions[client];
            connection.evicted = true;
            return connection.endpoint.disconnect(DAT_CLOSE_ABRUPT_FLAG);
        }
        control_.notify();
    }

    // The slot goes back to the pool at once, although its client may still be in a Write.
    void on_end(const DAT_EVENT& event) {
        const DAT_EP_HANDLE handle = event.event_data.connect_event_data.ep_handle;
        // Every completion of the connection was queued before its end.
        std::optional<DAT_EVENT> earlier;
        for (int i = 0; i < srq_depth && (earlier = receives_.try_dequeue()); ++i) {
            on_receive(*earlier);
        }
        while ((earlier = sends_.try_dequeue())) on_reply_completed(*earlier);
        const Connection connection = by_handle_.extract(handle).mapped();
        CHECK_EQUAL(0, connection.replies_outstanding);
        if (connection.slot) release_slot(*connection.slot, slot_size);
        CHECK_OK(dat_ep_free(handle));
        while (adapter_.async.try_dequeue()) continue;
        if (connection.evicted) control_.notify();
    }

    size_t take_slot() {
        CHECK(!free_slots_.empty());
        const size_t slot = free_slots_.front();
        free_slots_.pop_front();
        const Context context("slot ", slot, ", which was lent to nobody");
        slots_[slot].expect_clear();
        return slot;
    }

    void release_slot(size_t slot, size_t used) {
        slots_[slot].first(used).clear();
        free_slots_.push_back(slot);
    }

    void post_receive(uint64_t index) {
        post_shared_receive(srq_, inbox_.slot(index, longest_message), index);
    }

    Channel& control_;
    Scoreboard& scoreboard_;
    Adapter adapter_;
    Listener listener_{adapter_};
    DAT_CNO_HANDLE cno_ = DAT_HANDLE_NULL;
    DAT_SRQ_HANDLE srq_ = adapter_.srq(srq_depth);
    Evd receives_ = adapter_.evd(DAT_EVD_DTO_FLAG);
    Evd sends_ = adapter_.evd(DAT_EVD_DTO_FLAG);
    Evd connections_ = adapter_.evd(DAT_EVD_CONNECTION_FLAG);
    Evd commands_ = adapter_.evd(DAT_EVD_SOFTWARE_FLAG);
    Buffer inbox_ = adapter_.buffer(srq_depth * longest_message);
    Buffer replies_;  // The reply that lends a slot is that slot's Buffer.
    std::vector<Buffer> slots_;
    std::deque<size_t> free_slots_;
    std::map<DAT_EP_HANDLE, Connection> by_handle_;
    std::atomic<size_t> command_{0};
    bool finishing_ = false;
};

}  // namespace

void run_server(Channel& control, Scoreboard& scoreboard) { Server(control, scoreboard).run(); }

}  // namespace dapple::test::storage
