#include "tests/verbs/lab.hpp"

#include <arpa/inet.h>
#include <net/if.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

namespace dapple::test::lab {

std::string ia(const std::string& parameters) {
    if (if_nametoindex("rx0") == 0 || if_nametoindex("sw0") == 0) skip("runs in scripts/lab only");
    static const int file = memfd_create("dat.conf", MFD_CLOEXEC);
    static int entries = 0;
    std::string name = text("verbs-", entries++);
    const std::string line = text(name, " u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 \"",
                                  parameters, "\" \"\"\n");
    CHECK_EQUAL(line.size(), write(file, line.data(), line.size()));
    setenv("DAT_OVERRIDE", text("/proc/self/fd/", file).c_str(), 1);
    return name;
}

Link::Link(const std::string& parameters, const EndpointOptions& options)
    : a(ia(parameters)),
      b(ia(parameters)),
      client(a.endpoint(options)),
      server(b.endpoint(options)) {
    // Debian's library has the same name.
    CHECK_EQUAL("verbs", a.attribute(DAPPLE_ATTR_TRANSPORT));
    connect(client, b, server);
}

void warm_up(Link& link) {
    for (int i = 0; i < 100; ++i) {
        expect_message_passes(link.a, link.client, link.b, link.server);
        expect_message_passes(link.b, link.server, link.a, link.client);
    }
}

std::string run(const std::string& command) {
    const Context context(command);
    FILE* const pipe = popen(command.c_str(), "r");  // NOLINT(cert-env33-c)
    CHECK(pipe != nullptr);
    std::string output;
    std::array<char, 256> line{};
    while (std::fgets(line.data(), line.size(), pipe) != nullptr) output += line.data();
    CHECK_EQUAL(0, pclose(pipe));
    return output;
}

sockaddr_storage ipv4(const char* address, uint16_t port) {
    sockaddr_storage storage{};
    auto& v4 = reinterpret_cast<sockaddr_in&>(storage);
    v4.sin_family = AF_INET;
    v4.sin_port = htons(port);
    CHECK_EQUAL(1, inet_pton(AF_INET, address, &v4.sin_addr));
    return storage;
}

}  // namespace dapple::test::lab
