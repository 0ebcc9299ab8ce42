#include "tests/isolation/fixtures.hpp"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

namespace dapple::test {
namespace {

// Only the right to open any file is kept, because the build tree may be private to root.
void give_up_root() {
    constexpr uid_t first_user = 40'000;
    constexpr uid_t user_count = 20'000;
    const uid_t user = first_user + static_cast<uid_t>(getpid()) % user_count;
    CHECK(prctl(PR_SET_KEEPCAPS, 1) == 0);
    if (setresuid(user, user, user) != 0) {
        // The root of a user namespace with no other user is an ordinary user to the kernel.
        if (errno == EINVAL) return;
        skip(text("cannot become an ordinary user: ", std::strerror(errno)));
    }
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
    std::array<__user_cap_data_struct, 2> sets{};
    CHECK(syscall(SYS_capget, &header, sets.data()) == 0);
    const uint32_t kept = sets[0].permitted & (1U << CAP_DAC_OVERRIDE);
    sets = {{{.effective = kept, .permitted = kept, .inheritable = 0}, {}}};
    CHECK(syscall(SYS_capset, &header, sets.data()) == 0);
    // A change of user resets these two.
    CHECK(prctl(PR_SET_DUMPABLE, 1) == 0);
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
}

}  // namespace

void become_ordinary_user(rlim_t descriptors) {
    const rlimit limit{descriptors, descriptors};
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0) skip(text("ulimit -n is below ", descriptors));
    if (geteuid() == 0) give_up_root();
}

void free_evds(const Endpoint& endpoint, Where where) {
    for (const Evd& evd : {endpoint.receives, endpoint.requests, endpoint.connection}) {
        check_returns(DAT_SUCCESS, dat_evd_free(evd.handle), "dat_evd_free", where);
    }
}

void free_endpoint(const Endpoint& endpoint, Where where) {
    check_returns(DAT_SUCCESS, dat_ep_free(endpoint.handle), "dat_ep_free", where);
    free_evds(endpoint, where);
}

void post_shared_receive(DAT_SRQ_HANDLE srq, const Buffer& into, uint64_t id, Where where) {
    DAT_LMR_TRIPLET segment = into.local();
    check_returns(DAT_SUCCESS, dat_srq_post_recv(srq, 1, &segment, cookie(id)), "dat_srq_post_recv",
                  where);
}

DAT_COUNT available_receives(DAT_SRQ_HANDLE srq, Where where) {
    DAT_SRQ_PARAM parameters{};
    check_returns(DAT_SUCCESS, dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &parameters), "dat_srq_query",
                  where);
    return parameters.available_dto_count;
}

Watchdog::Watchdog(const std::string& what, Where where)
    : thread_([this, message = text("gave up waiting for ", what, Context::describe_all()), where] {
          if (finish_.wait_for(patience()) == std::future_status::timeout) fail(message, where);
      }) {}

}  // namespace dapple::test
