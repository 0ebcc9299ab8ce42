// A client takes a ticket by fetch-add, and writes a greeting into the server's memory with the
// ticket as immediate data. The server's only part is to say where that memory is.
//
//     hello IA                    the server; it prints its qualifier
//     hello IA HOST QUALIFIER     the client
#include <dat2/dat.hpp>

#include <cstdio>

struct Desk {
    std::uint64_t ticket = 0;
    char greeting[32] = {};
};

int main(int argc, char** argv) try {
    if (argc != 2 && argc != 4) throw std::invalid_argument("usage: hello IA [HOST QUALIFIER]");
    const dat::Ia ia(argv[1]);
    const dat::Pz pz(ia);
    Desk desk;
    const dat::Lmr memory(pz, desk, dat::Access::all);
    const dat::Evd transfers(ia, dat::Streams::transfers);
    const dat::Evd connections(ia, dat::Streams::connections);
    const dat::Ep ep(pz, transfers, connections);

    if (argc == 2) {
        const dat::Evd requests(ia, dat::Streams::requests);
        const dat::Psp listener(ia, requests);
        std::fprintf(stderr, "listening on %s\n", std::to_string(listener.qualifier()).c_str());
        desk.ticket = 41;
        ep.receive({});  // immediate data uses up a receive
        ep.accept(requests.expect<dat::ConnectionRequest>(), memory.remote());
        connections.expect<dat::Established>();

        const auto written = transfers.expect<dat::WriteImmediateReceived>();
        std::printf("ticket %u says \"%.32s\"\n", written.immediate, desk.greeting);
    } else {
        ep.connect(argv[2], std::stoull(argv[3]));
        const auto there = connections.expect<dat::Established>().private_data.as<dat::Remote>();

        ep.fetch_add(memory.local(desk.ticket), dat::slice(there, 0, sizeof desk.ticket), 1);
        transfers.expect<dat::FetchAddCompleted>(std::chrono::seconds(30));
        const auto ticket = static_cast<std::uint32_t>(desk.ticket);
        std::printf("took ticket %u\n", ticket);

        std::snprintf(desk.greeting, sizeof desk.greeting, "hello");
        ep.write_immediate(memory.local(desk.greeting),
                           dat::slice(there, offsetof(Desk, greeting), sizeof desk.greeting),
                           ticket);
        transfers.expect<dat::WriteImmediateCompleted>(std::chrono::seconds(30));
        ep.disconnect();
    }
    connections.expect<dat::Disconnected>();
} catch (const std::exception& error) {
    std::fprintf(stderr, "hello: %s\n", error.what());
    return 1;
}
