// Measurements that take many processes, for scripts/bench.
//
//   crowd all-to-all IA PROCESSES
//     Every pair exchanges messages of several sizes, both ways at once. Prints the peak of the
//     shared memory that all the processes have in use, in bytes.
//   crowd incast IA SENDERS MILLISECONDS NETNS
//     The senders stream to one receiver, which is in the network namespace NETNS. Prints the bytes
//     a second that arrive from each.
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <dat2/dat.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <functional>
#include <thread>
#include <vector>

#include "scripts/benchmark/system.hpp"

namespace dapple::tools {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_processes = 256;
constexpr std::size_t largest_message = 64 << 10;
constexpr DAT_COUNT sends_in_flight = 8;
constexpr DAT_COUNT receives_posted = 16;
constexpr auto patience = 60s;

struct Listener {
    std::array<char, 64> address;
    DAT_CONN_QUAL qualifier;
};

// What the processes share. Each has a rank, counted from 0.
struct Board {
    pthread_barrier_t listening;
    std::array<Listener, max_processes> listeners;
    std::atomic<std::size_t> ready;  // ranks that the parent no longer has to wait for
    std::array<std::atomic<std::uint64_t>, max_processes> arrived;  // bytes, by connection
};

// One process's IA, with a connection to each of its peers.
class Member {
public:
    // Connects to the ranks below `servers`, and accepts the rest of its `peers`.
    Member(const char* name, Board& board, std::size_t rank, std::size_t peers, std::size_t servers)
        : ia_(name),
          pz_(ia_),
          memory_(2 * largest_message),
          region_(pz_, memory_),
          into_(dat::slice(region_.local(), largest_message, largest_message)),
          transfers_(ia_, dat::Streams::transfers,
                     static_cast<DAT_COUNT>(peers) * (sends_in_flight + receives_posted)),
          connections_(ia_, dat::Streams::connections, 2 * max_processes),
          requests_(ia_, dat::Streams::requests, max_processes),
          listener_(ia_, requests_) {
        Listener& mine = board.listeners[rank];
        ia_.address().to_string().copy(mine.address.data(), mine.address.size() - 1);
        mine.qualifier = listener_.qualifier();
        pthread_barrier_wait(&board.listening);

        for (std::size_t peer = 0; peer < peers; ++peer) {
            const dat::Ep& ep = endpoints_.emplace_back(
                pz_, transfers_, connections_,
                dat::EpOptions{
                    .receives = receives_posted, .requests = sends_in_flight, .segments = 1});
            for (int i = 0; i < receives_posted; ++i) receive(peer);
            if (peer < servers) {
                const Listener& server = board.listeners[peer];
                ep.connect(std::string(server.address.data()), server.qualifier, {}, patience);
            } else {
                ep.accept(requests_.expect<dat::ConnectionRequest>(patience));
            }
        }
        for (std::size_t peer = 0; peer < peers; ++peer)
            connections_.expect<dat::Established>(patience);
    }

    struct Completion {
        std::size_t peer;
        bool is_receive;
        std::size_t bytes;
    };

    void send(std::size_t peer, std::size_t size) const {
        endpoints_[peer].send(dat::slice(region_.local(), 0, size), {.cookie = 2 * peer});
    }

    // Waits for a completion, and replaces a receive that it has used.
    Completion next() const {
        DAT_EVENT event;
        if (!transfers_.wait(event, patience)) fail("the traffic has stopped");
        const auto& done = event.event_data.dto_completion_event_data;
        if (done.status != DAT_DTO_SUCCESS) {
            fail("a transfer: %s", dat::completion_error(done.status).message().c_str());
        }
        const std::uint64_t cookie = done.user_cookie.as_64;
        const Completion completion{cookie / 2, cookie % 2 == 1, done.transfered_length};
        if (completion.is_receive) receive(completion.peer);
        return completion;
    }

private:
    void receive(std::size_t peer) const {
        endpoints_[peer].receive(into_, {.cookie = 2 * peer + 1});
    }

    const dat::Ia ia_;
    const dat::Pz pz_;
    std::vector<std::byte> memory_;
    const dat::Lmr region_;
    const dat::Local into_;
    const dat::Evd transfers_;
    const dat::Evd connections_;
    const dat::Evd requests_;
    const dat::Psp listener_;
    std::vector<dat::Ep> endpoints_;
};

// Child processes that run until this object is destroyed. If one fails, the program ends.
class Crowd {
public:
    Crowd(std::size_t count, const std::function<void(Board&, std::size_t rank)>& body) {
        pthread_barrierattr_t attributes;
        pthread_barrierattr_init(&attributes);
        pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
        pthread_barrier_init(&board_.listening, &attributes, count);
        std::signal(SIGCHLD, [](int) { _exit(1); });  // The child has said why.
        while (children_.size() < count) {
            const pid_t child = fork();
            require(child >= 0, "fork");
            if (child == 0) run_child(body, children_.size());
            children_.push_back(child);
        }
    }
    Crowd(const Crowd&) = delete;
    Crowd& operator=(const Crowd&) = delete;
    // All are stopped first, or the last would report the deaths of the first.
    ~Crowd() {
        std::signal(SIGCHLD, SIG_DFL);
        for (const int signal : {SIGSTOP, SIGKILL}) {
            for (const pid_t child : children_) kill(child, signal);
            for (const pid_t child : children_) waitpid(child, nullptr, WUNTRACED);
        }
    }

    const Board& board() const { return board_; }
    bool ready() const { return board_.ready == children_.size(); }

    // Each process is charged its part of a shared page, so the sum counts every page once.
    std::uint64_t shared_bytes() const {
        std::uint64_t total = 0;
        for (const pid_t child : children_) {
            std::ifstream file("/proc/" + std::to_string(child) + "/smaps_rollup");
            for (std::string word; file >> word && word != "Pss_Shmem:";) continue;
            std::uint64_t kibibytes = 0;
            if (!(file >> kibibytes)) fail("process %d has no Pss_Shmem", child);
            total += kibibytes * 1024;
        }
        return total;
    }

private:
    [[noreturn]] void run_child(const std::function<void(Board&, std::size_t)>& body,
                                std::size_t rank) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        try {
            body(board_, rank);
        } catch (const std::exception& error) {
            std::fprintf(stderr, "crowd: rank %zu FAILED: %s\n", rank,
                         printable(error.what()).c_str());
        }
        _exit(1);
    }

    Board& board_ = shared<Board>();
    std::vector<pid_t> children_;
};

// What each process sends to each other: over 1 MiB, so that it goes all round a ring.
std::vector<std::size_t> message_sizes() {
    std::vector<std::size_t> sizes(256, 8);
    sizes.insert(sizes.end(), 64, 4 << 10);
    sizes.insert(sizes.end(), 16, largest_message);
    return sizes;
}

void exchange_with_all(const Member& member, std::size_t peers) {
    const std::vector<std::size_t> sizes = message_sizes();
    std::vector<std::size_t> sent(peers);
    const auto send_next = [&](std::size_t peer) {
        if (sent[peer] < sizes.size()) member.send(peer, sizes[sent[peer]++]);
    };
    for (std::size_t peer = 0; peer < peers; ++peer) {
        for (int i = 0; i < sends_in_flight; ++i) send_next(peer);
    }
    for (std::size_t left = 2 * peers * sizes.size(); left > 0; --left) {
        if (const auto done = member.next(); !done.is_receive) send_next(done.peer);
    }
}

void all_to_all(const char* ia, std::size_t processes) {
    const Crowd crowd(processes, [&](Board& board, std::size_t rank) {
        const Member member(ia, board, rank, processes - 1, rank);
        exchange_with_all(member, processes - 1);
        ++board.ready;
        for (;;) pause();
    });
    std::uint64_t peak = 0;
    for (bool finished = false; !finished;) {
        std::this_thread::sleep_for(200ms);
        finished = crowd.ready();
        peak = std::max(peak, crowd.shared_bytes());
    }
    std::printf("%s\n", std::to_string(peak).c_str());
}

void incast(const char* ia, std::size_t senders, std::chrono::milliseconds duration,
            const char* receiver_network) {
    const Crowd crowd(senders + 1, [&](Board& board, std::size_t rank) {
        if (rank == 0) {
            enter_network(open_network(receiver_network));
            const Member receiver(ia, board, rank, senders, 0);
            for (++board.ready;;) {
                const auto done = receiver.next();
                board.arrived[done.peer] += done.bytes;
            }
        }
        const Member sender(ia, board, rank, 1, 1);
        for (int i = 0; i < sends_in_flight; ++i) sender.send(0, largest_message);
        for (++board.ready;; sender.send(0, largest_message)) sender.next();
    });
    const auto arrivals = [&] {
        const auto counters = std::span(crowd.board().arrived).first(senders);
        return std::vector<std::uint64_t>(counters.begin(), counters.end());
    };
    while (!crowd.ready()) std::this_thread::sleep_for(10ms);
    std::this_thread::sleep_for(duration / 4);  // for the senders' windows to settle

    const auto start = std::chrono::steady_clock::now();
    const auto before = arrivals();
    std::this_thread::sleep_for(duration);
    const auto after = arrivals();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    for (std::size_t i = 0; i < senders; ++i) {
        std::printf("%.0f ", static_cast<double>(after[i] - before[i]) / seconds.count());
    }
    std::putchar('\n');
}

void crowd(int argc, char** argv) {
    const std::string_view kind = argc > 1 ? argv[1] : "";
    if (kind == "all-to-all" && argc == 4) {
        all_to_all(argv[2], parse_number("PROCESSES", argv[3], 2, max_processes));
    } else if (kind == "incast" && argc == 6) {
        incast(argv[2], parse_number("SENDERS", argv[3], 1, max_processes - 1),
               std::chrono::milliseconds(parse_number("MILLISECONDS", argv[4], 1, 60'000)),
               argv[5]);
    } else {
        fail_usage("give all-to-all IA PROCESSES, or incast IA SENDERS MILLISECONDS NETNS");
    }
}

}  // namespace
}  // namespace dapple::tools

int main(int argc, char** argv) {
    return dapple::tools::run_command("crowd", dapple::tools::crowd, argc, argv);
}
