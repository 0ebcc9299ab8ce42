// Blocks of text in a server's memory, which clients lock, read and write by themselves.
//
//     block_store IA                               the server; it prints its qualifier
//     block_store IA HOST QUALIFIER BLOCK          prints a block
//     block_store IA HOST QUALIFIER BLOCK TEXT     appends to it
//
// A lock is a word that a client swaps from 0 to its own number. A write carries the block's number
// as immediate data, which is all that the server is told about it.
#include <dat2/dat.hpp>

#include <atomic>
#include <cstdio>
#include <map>
#include <thread>

namespace {

constexpr std::size_t block_count = 16;
constexpr std::size_t block_size = 4096;

struct Block {
    std::uint64_t lock;
    char text[block_size];
};

// The accept's private data.
struct Welcome {
    dat::Remote blocks;
    std::uint64_t client;
};

class Server {
public:
    explicit Server(const char* ia) : ia_(ia) {}

    [[noreturn]] void run() {
        std::fprintf(stderr, "listening on %s\n", std::to_string(listener_.qualifier()).c_str());
        for (;; cno_.wait()) {
            for (const dat::Evd* evd : {&requests_, &transfers_, &connections_}) {
                while (const auto event = evd->poll()) {
                    std::visit([this](const auto& typed) { on(typed); }, *event);
                }
            }
        }
    }

private:
    struct Client {
        dat::Ep ep;
        std::uint64_t number;
    };

    void on(const dat::ConnectionRequest& request) {
        dat::Ep ep(pz_, transfers_, connections_);
        ep.receive({});  // for the one write that a client makes
        ep.accept(request, Welcome{region_.remote(), ++last_client_});
        const DAT_EP_HANDLE handle = ep.get();
        clients_[handle] = {std::move(ep), last_client_};
    }
    void on(const dat::WriteImmediateReceived& written) {
        if (written.error()) return;
        std::printf("block %u was written\n", written.immediate);
        std::fflush(stdout);
    }
    void on(const dat::Disconnected& event) { forget(event.ep); }
    void on(const dat::ConnectionFailed& event) { forget(event.ep); }
    template <typename Other>
    void on(const Other&) {}

    // A client that died may hold a lock.
    void forget(DAT_EP_HANDLE ep) {
        for (Block& block : blocks_) {
            std::uint64_t holder = clients_.at(ep).number;
            std::atomic_ref(block.lock).compare_exchange_strong(holder, 0);
        }
        clients_.erase(ep);
    }

    Block blocks_[block_count] = {};
    const dat::Ia ia_;
    const dat::Pz pz_{ia_};
    const dat::Lmr region_{pz_, blocks_, dat::Access::all};
    const dat::Cno cno_{ia_};
    const dat::Evd requests_{ia_, dat::Streams::requests, 64, cno_};
    const dat::Evd transfers_{ia_, dat::Streams::transfers, 64, cno_};
    const dat::Evd connections_{ia_, dat::Streams::connections, 64, cno_};
    const dat::Psp listener_{ia_, requests_};
    std::map<DAT_EP_HANDLE, Client> clients_;
    std::uint64_t last_client_ = 0;
};

void run_client(const char* name, const char* host, DAT_CONN_QUAL qualifier, std::size_t index,
                const char* addition) {
    if (index >= block_count) throw std::out_of_range("the blocks are numbered 0 to 15");
    const dat::Ia ia(name);
    const dat::Pz pz(ia);
    Block copy{};
    const dat::Lmr region(pz, copy);
    const dat::Evd transfers(ia, dat::Streams::transfers);
    const dat::Evd connections(ia, dat::Streams::connections);
    const dat::Ep ep(pz, transfers, connections);
    ep.connect(host, qualifier);
    const auto welcome = connections.expect<dat::Established>().private_data.as<Welcome>();

    const dat::Remote block = dat::slice(welcome.blocks, index * sizeof(Block), sizeof(Block));
    const dat::Remote lock = dat::slice(block, offsetof(Block, lock), sizeof copy.lock);
    const dat::Remote text = dat::slice(block, offsetof(Block, text), block_size);
    const auto swap_lock = [&](std::uint64_t from, std::uint64_t to) {
        ep.compare_swap(region.local(copy.lock), lock, from, to);
        transfers.expect<dat::CompareSwapCompleted>();
        return copy.lock == from;
    };

    while (!swap_lock(0, welcome.client)) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    ep.read(region.local(copy.text), text);
    transfers.expect<dat::Completed>();
    const std::size_t length = strnlen(copy.text, block_size);
    if (addition == nullptr) {
        std::printf("%.*s\n", static_cast<int>(length), copy.text);
    } else {
        const std::string_view more = addition;
        if (more.size() > block_size - length) throw std::length_error("the block is full");
        more.copy(copy.text + length, more.size());
        ep.write_immediate(region.local(copy.text), text, static_cast<std::uint32_t>(index));
        transfers.expect<dat::WriteImmediateCompleted>();
    }
    swap_lock(welcome.client, 0);
    ep.disconnect();
    connections.expect<dat::Disconnected>();
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc == 2) Server(argv[1]).run();
    if (argc != 5 && argc != 6) {
        throw std::invalid_argument("usage: block_store IA [HOST QUALIFIER BLOCK [TEXT]]");
    }
    run_client(argv[1], argv[2], std::stoull(argv[3]), std::stoul(argv[4]), argv[5]);
} catch (const std::exception& error) {
    std::fprintf(stderr, "block_store: %s\n", error.what());
    return 1;
}
