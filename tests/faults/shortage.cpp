// Each allocation, mapping, thread and descriptor of a whole session fails in turn. The call must
// say so and work when it is repeated; an attempt to connect must end; and nothing may leak.
#include "tests/faults/injection.hpp"
#include "tests/support/os/usage.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

class Session {
public:
    Session(Resource resource, int64_t successes) : shortage_(resource, successes) {}

    void run() {
        for (Host& host : hosts_) set_up(host);
        must([&] {
            return dat_psp_create(hosts_[1].ia, qualifier_.value(), hosts_[1].requests.handle,
                                  DAT_PSP_CONSUMER_FLAG, &psp_);
        });
        while (!try_to_connect() || !try_to_transfer()) {
            CHECK(retries_++ < 2);
            start_again();
        }
        for (const Host& host : hosts_) {
            must([&] { return dat_ia_close(host.ia, DAT_CLOSE_ABRUPT_FLAG); });
        }
    }

    // A timeout counts too, so that a slow machine does not end the series early.
    bool met_the_fault(Resource resource) const {
        return saw_failure_ || (resource != Resource::descriptor && shortage_.struck());
    }

private:
    static constexpr size_t size = 100'000;

    struct Host {
        DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
        DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
        DAT_IA_ATTR limits{};
        Evd requests;
        Endpoint ep;
        Buffer memory;
    };

    void note_failure() {
        saw_failure_ = true;
        shortage_.lift();
    }

    void must(const std::function<DAT_RETURN()>& call, Where where = {}) {
        const DAT_RETURN code = Shortage::exposed(call);
        if (code == DAT_SUCCESS) return;
        note_failure();
        check(shortage_.struck(), "a call fails only for the fault", where);
        check_returns(DAT_INSUFFICIENT_RESOURCES, code, "the call", where);
        check_returns(DAT_SUCCESS, call(), "the call, repeated", where);
    }

    void set_up(Host& host) {
        must([&] {
            DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
            const DAT_RETURN code = dat_ia_open(name_.c_str(), 8, &async, &host.ia);
            // dat_provider_init returns nothing, so a failure there reads as a missing provider.
            const bool declined = DAT_GET_TYPE(code) == DAT_PROVIDER_NOT_FOUND;
            return declined ? DAT_RETURN{DAT_INSUFFICIENT_RESOURCES} : code;
        });
        must([&] {
            return dat_ia_query(host.ia, nullptr, DAT_IA_FIELD_ALL, &host.limits, 0, nullptr);
        });
        must([&] { return dat_pz_create(host.ia, &host.pz); });
        DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
        DAT_FD descriptor = -1;
        must([&] { return dat_cno_fd_create(host.ia, &descriptor, &cno); });
        for (const auto& each : {std::pair{&host.requests, DAT_EVD_CR_FLAG},
                                 {&host.ep.connection, DAT_EVD_CONNECTION_FLAG},
                                 {&host.ep.receives, DAT_EVD_DTO_FLAG},
                                 {&host.ep.requests, DAT_EVD_DTO_FLAG}}) {
            must([&] { return dat_evd_create(host.ia, 4, cno, each.second, &each.first->handle); });
        }
        must([&] { return dat_evd_resize(host.ep.receives.handle, 5000); });
        DAT_SRQ_ATTR shape{.max_recv_dtos = 8, .max_recv_iov = 1, .low_watermark = 0};
        DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
        must([&] { return dat_srq_create(host.ia, host.pz, &shape, &srq); });
        void* start = nullptr;
        must([&] { return dapple_allocate(host.ia, size, &start); });
        Buffer& memory = host.memory = {.data = static_cast<uint8_t*>(start), .size = size};
        must([&] {
            return dat_lmr_create(host.ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = start}, size, host.pz,
                                  DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &memory.lmr,
                                  &memory.lmr_context, &memory.rmr_context, nullptr, nullptr);
        });
        create_endpoint(host);
    }

    void create_endpoint(Host& host) {
        Endpoint& ep = host.ep;
        must([&] {
            return dat_ep_create(host.ia, host.pz, ep.receives.handle, ep.requests.handle,
                                 ep.connection.handle, nullptr, &ep.handle);
        });
    }

    static std::optional<DAT_EVENT> poll(const Evd& evd) {
        DAT_EVENT event;
        const DAT_RETURN code =
            Shortage::exposed([&] { return dat_evd_dequeue(evd.handle, &event); });
        if (code == DAT_SUCCESS) return event;
        CHECK_RETURNS(DAT_QUEUE_EMPTY, code);
        return std::nullopt;
    }

    static DAT_EVENT next(const Evd& evd, Where where = {}) {
        std::optional<DAT_EVENT> event;
        sleep_until([&] { return (event = poll(evd)).has_value(); }, "an event", where);
        return event.value_or(DAT_EVENT{});
    }

    // Rejects the requests of attempts that were given up, which may arrive at any time.
    DAT_CR_HANDLE poll_request() const {
        const std::optional<DAT_EVENT> event = poll(hosts_[1].requests);
        if (!event) return DAT_HANDLE_NULL;
        const DAT_CR_HANDLE request = event->event_data.cr_arrival_event_data.cr_handle;
        DAT_CR_PARAM found{};
        CHECK_OK(dat_cr_query(request, DAT_CR_FIELD_ALL, &found));
        const auto* const attempt = static_cast<const uint8_t*>(found.private_data);
        if ((found.private_data_size != 0 ? *attempt : 0) == retries_) return request;
        dat_cr_reject(request, 0, nullptr);
        return DAT_HANDLE_NULL;
    }

    // A listener that is out of descriptors cannot even refuse, so the first attempt has a timeout.
    // Later ones carry their number.
    bool try_to_connect() {
        const Endpoint& client = hosts_[0].ep;
        const Endpoint& server = hosts_[1].ep;
        const DAT_TIMEOUT timeout = saw_failure_ ? DAT_TIMEOUT_INFINITE : 300'000 * slowdown();
        must([&] {
            return dat_ep_connect(client.handle, hosts_[1].limits.ia_address_ptr,
                                  qualifier_.value(), timeout, retries_ != 0 ? 1 : 0, &retries_,
                                  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
        });
        DAT_CR_HANDLE request = DAT_HANDLE_NULL;
        sleep_until([&] { return (request = poll_request()) || poll(client.connection); },
                    "a request or an outcome");
        const auto accept = [&] { return dat_cr_accept(request, server.handle, 0, nullptr); };
        if (request == DAT_HANDLE_NULL || Shortage::exposed(accept) != DAT_SUCCESS) return false;
        return next(client.connection).event_number == DAT_CONNECTION_EVENT_ESTABLISHED &&
               next(server.connection).event_number == DAT_CONNECTION_EVENT_ESTABLISHED;
    }

    // The first transfers belong to the set-up too: what is made on first use is made here.
    bool try_to_transfer() {
        const Endpoint& client = hosts_[0].ep;
        const Endpoint& server = hosts_[1].ep;
        DAT_LMR_TRIPLET here = hosts_[0].memory.fill(1).local();
        DAT_LMR_TRIPLET inbox = hosts_[1].memory.local();
        const DAT_RMR_TRIPLET there = hosts_[1].memory.remote();
        constexpr auto flags = DAT_COMPLETION_DEFAULT_FLAG;
        must([&] { return dat_ep_post_recv(server.handle, 1, &inbox, cookie(0), flags); });
        must([&] {
            return dat_ep_post_rdma_write(client.handle, 1, &here, cookie(0), &there, flags);
        });
        must([&] {
            return dat_ep_post_rdma_read(client.handle, 1, &here, cookie(1), &there, flags);
        });
        must([&] { return dat_ep_post_send(client.handle, 1, &here, cookie(2), flags); });
        bool succeeded = true;
        for (uint64_t i = 0; i < 3; ++i) {
            const auto completion = dto(next(client.requests));
            CHECK_EQUAL(i, completion.user_cookie.as_64);
            succeeded = succeeded && completion.status == DAT_DTO_SUCCESS;
        }
        succeeded = dto(next(server.receives)).status == DAT_DTO_SUCCESS && succeeded;
        if (succeeded) hosts_[1].memory.expect_pattern(1);
        return succeeded;
    }

    // The retry uses new endpoints but the same listener, which must have survived the fault.
    void start_again() {
        note_failure();
        for (Host& host : hosts_) CHECK_OK(dat_ep_free(host.ep.handle));
        for (Host& host : hosts_) {
            for (const Evd& evd : {host.ep.connection, host.ep.receives, host.ep.requests}) {
                while (poll(evd)) continue;
            }
            create_endpoint(host);
        }
    }

    std::string name_ = ia_name();
    Qualifier qualifier_;
    Shortage shortage_;
    std::array<Host, 2> hosts_;
    DAT_PSP_HANDLE psp_ = DAT_HANDLE_NULL;
    bool saw_failure_ = false;
    uint8_t retries_ = 0;
};

void fail_each_in_turn(Resource resource) {
    if (!can_inject(resource)) skip("the sanitizer needs this resource for itself");
    // Also loads the provider: the dynamic loader's failures are not the subject.
    const bool is_soft = Pair().a.is_soft();
    int64_t successes = 0;
    for (bool met = true; met; ++successes) {
        const Context context("the fault after ", successes, " successes");
        Peer peer([&](Channel& parent) {
            const int descriptors = count_descriptors();
            {
                Session session(resource, successes);
                session.run();
                parent.put(session.met_the_fault(resource));
            }
            if (is_soft) CHECK_EQUAL(descriptors, count_descriptors());
            CHECK_EQUAL(0, count_mappings("/memfd:"));
        });
        met = peer.get<bool>();
    }
    CHECK(successes > 1);
    note(text(successes - 1, " faults"));
}

}  // namespace

DAPPLE_IA_TEST(of_each_allocation) { fail_each_in_turn(Resource::allocation); }
DAPPLE_IA_TEST(of_each_mapping) { fail_each_in_turn(Resource::mapping); }
DAPPLE_IA_TEST(of_each_thread) { fail_each_in_turn(Resource::thread); }
DAPPLE_IA_TEST(of_each_descriptor) { fail_each_in_turn(Resource::descriptor); }

}  // namespace dapple::test
