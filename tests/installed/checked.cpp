// checked IA [race | unwritten_read]: a correct program, or one with that fault, for checkers.sh.
// Its memory is filled by the library's thread and by another process, and its own threads are
// ordered by DAT calls alone.
#include <sys/wait.h>
#include <unistd.h>

#include <dat2/dat.hpp>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <thread>

namespace {

using namespace std::chrono_literals;

constexpr auto patience = 60s;
constexpr size_t block = 256 * 1024;  // long enough for every kind of direct copy
constexpr size_t rounds = 4;

void require(bool condition) {
    if (!condition) throw std::runtime_error("wrong data");
}

struct End {
    explicit End(const char* name) : ia(name) {}

    dat::Ia ia;
    dat::Pz pz{ia};
    dat::Evd transfers{ia, dat::Streams::transfers};
    dat::Evd connections{ia, dat::Streams::connections | dat::Streams::requests};
    dat::Ep ep{pz, transfers, connections};
};

// In each round, writes a block into each of two regions and then sends one.
void run_client(const char* name, DAT_CONN_QUAL qualifier) {
    std::vector<char> data(block, 1);
    const End end(name);
    const dat::Lmr region(end.pz, data);
    end.ep.connect(end.ia.address(), qualifier);
    const auto targets = end.connections.expect<dat::Established>(patience)
                             .private_data.as<std::array<dat::Remote, 2>>();
    for (size_t round = 0; round < rounds; ++round) {
        for (const dat::Remote& target : targets) {
            end.ep.write(region.local(), dat::slice(target, round * block, block));
            end.transfers.expect<dat::Completed>(patience);
        }
        end.ep.send(region.local());
        end.transfers.expect<dat::Completed>(patience);
    }
    end.connections.expect<dat::Disconnected>(patience);
}

void commit_unwritten_read(const char& byte) {
    if (byte == 'x') std::puts("x");
}

void run_server(const End& end, std::string_view fault) {
    // The blocks of the Writes are followed by those of the Sends, and by one that nobody writes.
    const size_t size = (2 * rounds + 1) * block;
    const auto owner = std::make_unique_for_overwrite<char[]>(size);
    const std::span heap(owner.get(), size);
    const dat::Allocation allocation(end.ia, rounds * block);
    std::memcpy(allocation.bytes().data(), heap.data(), rounds * block);  // uninitialised bytes
    const dat::Lmr ordinary(end.pz, heap, dat::Access::remote_write);
    const dat::Lmr mappable(end.pz, allocation.bytes(), dat::Access::remote_write);
    end.ep.accept(end.connections.expect<dat::ConnectionRequest>(patience),
                  std::array{ordinary.remote(), mappable.remote()});
    end.connections.expect<dat::Established>(patience);

    for (size_t round = 0; round < rounds; ++round) {
        const std::span received = heap.subspan((rounds + round) * block, block);
        end.ep.receive(ordinary.local(received));
        // The pause leaves some messages to the library's thread.
        if (round % 2 == 0) std::this_thread::sleep_for(50ms);
        end.transfers.expect<dat::Completed>(patience);
        for (size_t offset = 0; offset < block; offset += 1000) {
            require(received[offset] == 1 && heap[round * block + offset] == 1 &&
                    allocation.bytes()[round * block + offset] == std::byte{1});
        }
    }
    if (fault == "unwritten_read") commit_unwritten_read(heap.back());
    end.ep.disconnect();
    end.connections.expect<dat::Disconnected>(patience);
}

void commit_race(int& value) { value = 2; }

// A post to the disconnected endpoint is flushed, and its event hands `value` to another thread.
void hand_over_by_completion(const End& end, std::string_view fault) {
    int value = 0;
    std::atomic<bool> posted{false};
    const std::jthread poster([&] {
        value = 1;
        end.ep.receive({});
        if (fault == "race") commit_race(value);
        posted.store(true, std::memory_order_relaxed);
    });
    while (!posted.load(std::memory_order_relaxed)) std::this_thread::yield();
    require(end.transfers.poll() && value != 0);
}

// A software event hands `value` to a proxy agent, and another hands it back.
void hand_over_through_an_agent(const dat::Ia& ia) {
    struct Shared {
        dat::Evd answers;
        int value;
    } shared{dat::Evd(ia, dat::Streams::software), 0};
    const auto agent = [](void* data, DAT_EVD_HANDLE /*evd*/) {
        auto& its = *static_cast<Shared*>(data);
        its.value += 1;
        its.answers.post(nullptr);
    };
    const dat::Cno cno(ia);
    const dat::Evd questions(ia, dat::Streams::software, 4, cno);
    dat::check(dat_cno_modify_agent(cno.get(), {&shared, agent}), "dat_cno_modify_agent");
    shared.value = 1;
    questions.post(nullptr);
    shared.answers.expect<dat::SoftwareEvent>(patience);
    require(shared.value == 2);
}

}  // namespace

int main(int argc, char** argv) try {
    const std::string_view fault = argc > 2 ? argv[2] : "";
    std::array<int, 2> channel{};
    DAT_CONN_QUAL qualifier = 0;
    require(argc > 1 && pipe(channel.data()) == 0);
    if (fork() == 0) {
        close(channel[1]);
        require(read(channel[0], &qualifier, sizeof qualifier) > 0);
        run_client(argv[1], qualifier);
        return 0;
    }
    const End end(argv[1]);
    const dat::Psp listener(end.ia, end.connections);
    qualifier = listener.qualifier();
    require(write(channel[1], &qualifier, sizeof qualifier) > 0);
    run_server(end, fault);
    hand_over_by_completion(end, fault);
    hand_over_through_an_agent(end.ia);
    int status = -1;
    require(wait(&status) > 0 && status == 0);
    std::puts("done");
} catch (const std::exception& error) {
    std::fprintf(stderr, "checked: %s\n", error.what());
    return 1;
}
