// An echo server for any number of ping_pong clients. It sleeps in epoll, where a CNO's descriptor
// sits beside any other: here, one for the signals that stop it.
//
//     epoll_server IA       prints its qualifier
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <dat2/dat.hpp>

#include <csignal>
#include <cstdio>
#include <map>

namespace {

int checked(int result, const char* call) {
    if (result < 0) throw std::system_error(errno, std::generic_category(), call);
    return result;
}

class EchoServer {
public:
    explicit EchoServer(const char* ia) : ia_(ia) {}

    DAT_CONN_QUAL qualifier() const { return listener_.qualifier(); }
    int fd() const { return cno_.fd(); }
    std::uint64_t clients_seen() const { return clients_seen_; }

    // Clears the descriptor first: an event that comes during the draining then sets it again.
    void on_readable() {
        cno_.wait(std::chrono::seconds(0));
        for (const dat::Evd* evd : {&requests_, &receives_, &sends_, &connections_}) {
            while (const auto event = evd->poll()) {
                std::visit(
                    dat::Overloaded{[&](const dat::ConnectionRequest& request) { admit(request); },
                                    [&](const dat::Completed& done) {
                                        if (evd == &receives_ && !done.error()) echo(done);
                                    },
                                    [&](const dat::Disconnected& gone) { forget(gone.ep); },
                                    [&](const dat::ConnectionFailed& gone) { forget(gone.ep); },
                                    [](const auto&) {}},
                    *event);
            }
        }
    }

private:
    // A client awaits each echo, so two buffers are enough: one receives while the other is sent.
    struct Client {
        std::byte buffers[2][256];
        unsigned receiving = 0;
        dat::Lmr region;
        dat::Ep ep;
    };

    void admit(const dat::ConnectionRequest& request) {
        Client& client = clients_[++clients_seen_];
        client.region = dat::Lmr(pz_, client.buffers);
        client.ep = dat::Ep(pz_, receives_, sends_, connections_);
        client.ep.receive(client.region.local(client.buffers[0]), {.cookie = clients_seen_});
        client.ep.accept(request);
    }

    void echo(const dat::Completed& received) {
        // Clients are found by number, since a completion may outlive its endpoint, whose handle is
        // then reused.
        const auto found = clients_.find(received.cookie);
        if (found == clients_.end()) return;
        Client& client = found->second;
        const dat::Local message = client.region.local(client.buffers[client.receiving]);
        client.receiving ^= 1;
        std::error_code error;
        client.ep.receive(client.region.local(client.buffers[client.receiving]),
                          {.cookie = received.cookie, .error = &error});
        // The completion is suppressed, since it would occupy a slot of the request queue until it
        // was dequeued.
        if (!error) {
            client.ep.send(dat::slice(message, 0, received.length),
                           {.flags = dat::suppress, .error = &error});
        }
        if (error) client.ep.disconnect(DAT_CLOSE_ABRUPT_FLAG);
    }

    void forget(DAT_EP_HANDLE ep) {
        std::erase_if(clients_, [&](const auto& entry) { return entry.second.ep.get() == ep; });
    }

    const dat::Ia ia_;
    const dat::Pz pz_{ia_};
    const dat::Cno cno_ = dat::Cno::with_descriptor(ia_);
    const dat::Evd requests_{ia_, dat::Streams::requests, 64, cno_};
    const dat::Evd receives_{ia_, dat::Streams::transfers, 64, cno_};
    const dat::Evd sends_{ia_, dat::Streams::transfers, 64, cno_};
    const dat::Evd connections_{ia_, dat::Streams::connections, 64, cno_};
    const dat::Psp listener_{ia_, requests_};
    std::map<std::uint64_t, Client> clients_;
    std::uint64_t clients_seen_ = 0;
};

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 2) throw std::invalid_argument("usage: epoll_server IA");
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigprocmask(SIG_BLOCK, &stops, nullptr);
    const int signals = checked(signalfd(-1, &stops, SFD_CLOEXEC), "signalfd");

    EchoServer server(argv[1]);
    const int epoll = checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    for (const int fd : {signals, server.fd()}) {
        epoll_event interest{.events = EPOLLIN, .data = {.fd = fd}};
        checked(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &interest), "epoll_ctl");
    }
    std::fprintf(stderr, "listening on %s\n", std::to_string(server.qualifier()).c_str());

    for (epoll_event ready{};;) {
        const int count = epoll_wait(epoll, &ready, 1, -1);
        if (count < 0 && errno == EINTR) continue;
        checked(count, "epoll_wait");
        if (ready.data.fd == signals) break;
        server.on_readable();
    }
    std::printf("served %s clients\n", std::to_string(server.clients_seen()).c_str());
} catch (const std::exception& error) {
    std::fprintf(stderr, "epoll_server: %s\n", error.what());
    return 1;
}
