// Registered memory that maps a file. Where touching a page would raise SIGBUS, the request fails
// and its connection breaks, and nothing else is harmed.
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "tests/datagram/station.hpp"
#include "tests/isolation/fixtures.hpp"
#include "tests/support/os/sandbox.hpp"

namespace dapple::test {
namespace {

enum class Damage { none, truncated, no_space };
enum class Role { initiator, target };
enum class Backing { memory_file, temporary_file };

constexpr size_t largest = mib + 8;
constexpr const char* temporary_directory = "/tmp";

// A sparse file with no name, mapped shared and registered.
class MappedFile {
public:
    MappedFile(const Adapter& adapter, size_t size, Backing backing, const std::string& directory)
        : file_(backing == Backing::memory_file
                    ? memfd_create("registered", MFD_CLOEXEC)
                    : open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)) {
        if (file_ < 0) skip(text("cannot make a temporary file: ", std::strerror(errno)));
        resize(size);
        void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
        CHECK(start != MAP_FAILED);
        region = adapter.register_memory({.data = static_cast<uint8_t*>(start), .size = size});
    }
    MappedFile(const MappedFile&) = delete;
    MappedFile& operator=(const MappedFile&) = delete;
    ~MappedFile() {
        dat_lmr_free(region.lmr);
        munmap(region.data, region.size);
        close(file_);
    }

    void resize(size_t size) const { CHECK(ftruncate(file_, static_cast<off_t>(size)) == 0); }

    Buffer region;

private:
    int file_;
};

struct Case {
    Op op;
    size_t size;
    bool polled;
    int intact_transfers;  // before the damage, so that the link may set up a direct path
    Backing backing;
};

std::vector<Case> list_cases(const Adapter& adapter, Damage damage) {
    std::vector<Case> cases;
    for (const Op op : adapter.operations()) {
        for (const size_t size : {size_t{8}, size_t{1000}, size_t{100'000}, largest}) {
            if (is_atomic(op) && size != 8) continue;
            for (const bool polled : {false, true}) {
                if (damage != Damage::none) {
                    cases.push_back({op, size, polled, 0, Backing::temporary_file});
                }
                if (damage != Damage::no_space) {
                    cases.push_back({op, size, polled, 3, Backing::memory_file});
                }
                if (damage == Damage::none) {
                    cases.push_back({op, size, polled, 1, Backing::temporary_file});
                }
            }
        }
    }
    return cases;
}

void expect_error(DAT_DTO_COMPLETION_STATUS status, Where where = {}) {
    if (status == DAT_DTO_SUCCESS || status == DAT_DTO_ERR_FLUSHED) {
        fail(text("the post ended in ", status, ", expected an error"), where);
    }
}

struct Plan {
    Damage damage;
    Role file_owner;
    std::string directory = temporary_directory;
};

// Both processes go through the cases in step, each in its own role.
class Party {
public:
    Party(Channel& other, Role role, const Plan& plan)
        : other_(other), role_(role), plan_(plan), owns_file_(role == plan.file_owner) {}

    void run() {
        const Endpoint healthy = new_connection();
        const Buffer anonymous = adapter_.buffer(largest);
        for (const Case& each : list_cases(adapter_, plan_.damage)) {
            const Context context(each.op, " of ", each.size, " bytes",
                                  each.polled ? ", polled" : ", passive", ", after ",
                                  each.intact_transfers, " intact transfers");
            std::optional<MappedFile> file;
            if (owns_file_) file.emplace(adapter_, each.size, each.backing, plan_.directory);
            here_ = file ? file->region : anonymous.first(each.size);
            other_.put(here_);
            there_ = other_.get<Buffer>();
            endpoint_ = each.polled ? new_connection().polling() : new_connection();

            for (int i = 1; i <= each.intact_transfers; ++i) expect_success(each, i);
            // Of the largest file only the last page goes, so that a transfer fails at its end.
            if (file && plan_.damage == Damage::truncated) file->resize(each.size / mib * mib);
            if (plan_.damage != Damage::none) expect_failure(each);
            exchange(other_, adapter_, healthy);
            free_endpoint(endpoint_);
        }
    }

private:
    Endpoint new_connection() {
        return role_ == Role::initiator ? connect_to(other_, adapter_.endpoint())
                                        : accept_from(other_, adapter_, adapter_.endpoint());
    }

    // Returns the status of this side's request or receive, if it has one.
    std::optional<DAT_DTO_COMPLETION_STATUS> transfer(const Case& each, uint64_t value) {
        const bool receives = role_ == Role::target && takes_receive(each.op);
        if (receives) endpoint_.receive(here_);
        other_.meet();
        if (role_ == Role::initiator) {
            // Either atomic turns `value` into twice that.
            endpoint_.post({each.op, here_, there_.remote(), 0, 0, value, 2 * value});
            const DAT_DTO_COMPLETION_STATUS status = endpoint_.requests.next_status(0);
            other_.notify();
            return status;
        }
        while (each.polled && !other_.readable()) {
            for (int i = 0; i < 64; ++i) endpoint_.requests.expect_empty();
            sched_yield();
        }
        other_.await();
        return receives ? std::optional(endpoint_.receives.next_status(0)) : std::nullopt;
    }

    void expect_success(const Case& each, uint64_t value) {
        const bool is_source = (role_ == Role::target) == (each.op == Op::read);
        if (is_atomic(each.op)) {
            here_.set_word(role_ == Role::target ? value : 0);
        } else {
            here_.fill(is_source ? value : 0);
        }
        if (const auto status = transfer(each, value)) CHECK_EQUAL(DAT_DTO_SUCCESS, *status);
        if (is_atomic(each.op)) {
            CHECK_EQUAL(role_ == Role::target ? 2 * value : value, here_.word());
        } else {
            here_.expect_pattern(value);
        }
    }

    void expect_failure(const Case& each) {
        const auto status = transfer(each, 1);
        if (status && (role_ == Role::initiator || (owns_file_ && each.op == Op::send))) {
            expect_error(*status);
        } else if (status) {
            CHECK_EQUAL(DAT_DTO_ERR_FLUSHED, *status);
        }
        const DAT_EVENT end = endpoint_.connection.expect_end();
        if (owns_file_) CHECK_EQUAL(DAT_CONNECTION_EVENT_BROKEN, end.event_number);
    }

    Channel& other_;
    Role role_;
    const Plan& plan_;
    bool owns_file_;
    Adapter adapter_;
    Endpoint endpoint_;
    Buffer here_;
    Buffer there_;
};

void run_plan(const Plan& plan, const char* crc) {
    become_ordinary_user();
    set_setting("DAPL_TCP_CRC", crc);
    Peer target([&](Channel& parent) { Party(parent, Role::target, plan).run(); });
    Party(target, Role::initiator, plan).run();
}

// Returns the path of a full file system. It is mounted in this process's own namespace and then
// detached, so that it hides nothing and is reached only through a descriptor.
std::string make_full_file_system() {
    enter_namespaces(CLONE_NEWNS);
    if (mount("full", temporary_directory, "tmpfs", 0, "nr_blocks=1") != 0) {
        skip(text("cannot mount a tmpfs: ", std::strerror(errno)));
    }
    const int directory = open(temporary_directory, O_PATH | O_CLOEXEC);
    const int filler = openat(directory, "filler", O_CREAT | O_WRONLY | O_CLOEXEC, 0600);
    CHECK(write(filler, "x", 1) == 1);
    close(filler);
    CHECK(umount2(temporary_directory, MNT_DETACH) == 0);
    return text("/proc/self/fd/", directory);
}

// A damaged file at one of two stations. Both have a second endpoint, which must go on working.
void expect_datagram_to_fail(const Plan& plan) {
    become_ordinary_user();
    Station sender;
    Station receiver;
    const DatagramEndpoint healthy_from = sender.datagram_endpoint();
    const DatagramEndpoint healthy_to = receiver.datagram_endpoint();
    const DAT_IB_ADDR_HANDLE healthy = resolve(healthy_from, receiver, healthy_to).active.address;
    for (const size_t size : {size_t{8}, size_t{4000}}) {
        for (const bool polled : {false, true}) {
            const Context context(size, " bytes", polled ? ", polled" : ", passive");
            const DatagramEndpoint from = sender.datagram_endpoint();
            const DatagramEndpoint to = receiver.datagram_endpoint();
            const DAT_IB_ADDR_HANDLE address = resolve(from, receiver, to).active.address;
            const bool at_sender = plan.file_owner == Role::initiator;
            const MappedFile file(at_sender ? sender : receiver, header_room + size,
                                  Backing::temporary_file, plan.directory);
            if (plan.damage == Damage::truncated) file.resize(0);
            if (!at_sender) to.receive(file.region);
            CHECK_OK(from.try_send_to(address, at_sender ? file.region : sender.buffer(size)));
            if (!polled) settle();
            expect_error((at_sender ? from.requests : to.receives).polling().next_status(0));
            expect_delivery(sender, healthy_from, healthy, receiver, healthy_to);
        }
    }
}

}  // namespace

DAPPLE_IA_TEST(an_intact_file_at_the_initiator_works, on_soft) {
    run_plan({Damage::none, Role::initiator}, "off");
}

DAPPLE_IA_TEST(an_intact_file_at_the_initiator_works_with_crcs, on_tcp) {
    run_plan({Damage::none, Role::initiator}, "on");
}

DAPPLE_IA_TEST(an_intact_file_at_the_target_works, on_soft) {
    run_plan({Damage::none, Role::target}, "off");
}

DAPPLE_IA_TEST(an_intact_file_at_the_target_works_with_crcs, on_tcp) {
    run_plan({Damage::none, Role::target}, "on");
}

DAPPLE_IA_TEST(a_truncated_file_at_the_initiator_fails_alone, on_soft) {
    run_plan({Damage::truncated, Role::initiator}, "off");
}

DAPPLE_IA_TEST(a_truncated_file_at_the_initiator_fails_alone_with_crcs, on_tcp) {
    run_plan({Damage::truncated, Role::initiator}, "on");
}

DAPPLE_IA_TEST(a_truncated_file_at_the_target_fails_alone, on_soft) {
    run_plan({Damage::truncated, Role::target}, "off");
}

DAPPLE_IA_TEST(a_truncated_file_at_the_target_fails_alone_with_crcs, on_tcp) {
    run_plan({Damage::truncated, Role::target}, "on");
}

DAPPLE_IA_TEST(a_full_file_system_at_the_initiator_fails_alone, on_soft) {
    run_plan({Damage::no_space, Role::initiator, make_full_file_system()}, "off");
}

DAPPLE_IA_TEST(a_full_file_system_at_the_initiator_fails_alone_with_crcs, on_tcp) {
    run_plan({Damage::no_space, Role::initiator, make_full_file_system()}, "on");
}

DAPPLE_IA_TEST(a_full_file_system_at_the_target_fails_alone, on_soft) {
    run_plan({Damage::no_space, Role::target, make_full_file_system()}, "off");
}

DAPPLE_IA_TEST(a_full_file_system_at_the_target_fails_alone_with_crcs, on_tcp) {
    run_plan({Damage::no_space, Role::target, make_full_file_system()}, "on");
}

DAPPLE_IA_TEST(a_datagram_into_a_truncated_file_fails_alone, on_soft, has_datagrams) {
    expect_datagram_to_fail({Damage::truncated, Role::target});
}

DAPPLE_IA_TEST(a_datagram_from_a_truncated_file_fails_alone, on_soft, has_datagrams) {
    expect_datagram_to_fail({Damage::truncated, Role::initiator});
}

DAPPLE_IA_TEST(a_datagram_into_a_full_file_system_fails_alone, on_soft, has_datagrams) {
    expect_datagram_to_fail({Damage::no_space, Role::target, make_full_file_system()});
}

DAPPLE_IA_TEST(a_datagram_between_intact_files_arrives, on_soft, has_datagrams) {
    become_ordinary_user();
    const Station sender;
    const Station receiver;
    constexpr size_t size = 4000;
    const MappedFile out(sender, size, Backing::temporary_file, temporary_directory);
    const MappedFile in(receiver, header_room + size, Backing::temporary_file, temporary_directory);
    receiver.ep.receive(in.region);
    sender.ep.send_to(resolve(sender.ep, receiver, receiver.ep).active.address, out.region.fill(1));
    receiver.ep.receives.expect_completion(0);
    in.region.slice(header_room, size).expect_pattern(1);
}

}  // namespace dapple::test
