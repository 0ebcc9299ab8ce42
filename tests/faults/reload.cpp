// A host, such as an MPI library, that loads libdat2 with dlopen, unloads it and loads it again.
// This is a program of its own, since it must not be linked with libdat2.
#include <dat2/udat.h>
#include <dlfcn.h>

#include "tests/support/os/usage.hpp"
#include "tests/support/process.hpp"
#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

class LoadedLibrary {
public:
    explicit LoadedLibrary(int scope) : handle_(dlopen("libdat2.so.2", RTLD_NOW | scope)) {
        if (handle_ == nullptr) fail(dlerror());
        find<void()>("dapple_open_failure");  // or else it is Debian's library of the same name
    }
    LoadedLibrary(const LoadedLibrary&) = delete;
    LoadedLibrary& operator=(const LoadedLibrary&) = delete;
    ~LoadedLibrary() { dlclose(handle_); }

    template <typename Function>
    Function* find(const char* name) const {
        void* found = dlsym(handle_, name);
        if (found == nullptr) fail(dlerror());
        return reinterpret_cast<Function*>(found);
    }

private:
    void* handle_;
};

#define CALL(function, ...) \
    CHECK_EQUAL(0U, library.find<decltype(function)>(#function)(__VA_ARGS__))

// Leaves a listener, and a connection to it, for dat_ia_close to end.
void connect_to_self_and_close(const LoadedLibrary& library) {
    DAT_HANDLE async = nullptr, ia = nullptr, pz = nullptr, evd = nullptr, psp = nullptr;
    DAT_HANDLE client = nullptr, server = nullptr;
    DAT_IA_ATTR limits{};
    DAT_CONN_QUAL qualifier = 0;
    DAT_EVENT event;
    DAT_COUNT more = 0;
    const auto timeout = static_cast<DAT_TIMEOUT>(patience().count());
    const auto streams =
        static_cast<DAT_EVD_FLAGS>(DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_DTO_FLAG);
    CALL(dat_ia_openv, ia_name().c_str(), 8, &async, &ia, 2, 0, DAT_FALSE);
    CALL(dat_ia_query, ia, nullptr, DAT_IA_FIELD_ALL, &limits, 0, nullptr);
    CALL(dat_pz_create, ia, &pz);
    CALL(dat_evd_create, ia, 8, nullptr, streams, &evd);
    CALL(dat_psp_create_any, ia, &qualifier, evd, DAT_PSP_CONSUMER_FLAG, &psp);
    CALL(dat_ep_create, ia, pz, evd, evd, evd, nullptr, &client);
    CALL(dat_ep_create, ia, pz, evd, evd, evd, nullptr, &server);
    CALL(dat_ep_connect, client, limits.ia_address_ptr, qualifier, timeout, 0, nullptr,
         DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
    CALL(dat_evd_wait, evd, timeout, 1, &event, &more);
    CHECK_EQUAL(DAT_CONNECTION_REQUEST_EVENT, event.event_number);
    CALL(dat_cr_accept, event.event_data.cr_arrival_event_data.cr_handle, server, 0, nullptr);
    for (int side = 0; side < 2; ++side) {
        CALL(dat_evd_wait, evd, timeout, 1, &event, &more);
        CHECK_EQUAL(DAT_CONNECTION_EVENT_ESTABLISHED, event.event_number);
    }
    CALL(dat_ia_close, ia, DAT_CLOSE_ABRUPT_FLAG);
}

void load_again_and_again(int scope) {
    CHECK(dlsym(RTLD_DEFAULT, "dat_ia_openv") == nullptr);
    Thread([&] { connect_to_self_and_close(LoadedLibrary(scope)); }).join();
    settle();
    const int descriptors = count_descriptors();
    const size_t threads = list_threads().size();
    for (int round = 0; round < 10; ++round) {
        // A thread that ends, or a fork, would run any hook left behind in unloaded code.
        Thread([&] { connect_to_self_and_close(LoadedLibrary(scope)); }).join();
        if (!DAPPLE_SANITIZED) Peer([](Channel&) {}).join();
    }
    CHECK_EQUAL(descriptors, count_descriptors());
    sleep_until([&] { return list_threads().size() <= threads; }, "the library's threads to go");
}

}  // namespace

DAPPLE_IA_TEST(in_the_global_scope) { load_again_and_again(RTLD_GLOBAL); }
DAPPLE_IA_TEST(in_a_local_scope) { load_again_and_again(RTLD_LOCAL); }

}  // namespace dapple::test

#undef CALL
