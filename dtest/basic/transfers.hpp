// dtest's steps. What each sends and awaits is fixed by uDAPL 2.1.10's dtest.
#pragma once

#include "dtest/basic/link.hpp"

namespace dapple::tools::basic {

class Transfers {
public:
    Transfers(const Options& options, Bootstrap& bootstrap, Link& link)
        : options_(options),
          bootstrap_(bootstrap),
          link_(link),
          client_(bootstrap.is_client()),
          stock_(bootstrap.peer_is_stock()),
          size_(options.size),
          count_(stock_ ? options.count_with_stock : options.count) {}

    void stream_writes();
    void read_and_exchange_messages();
    void ping_pong_writes();

private:
    bool writes(bool client) const { return client || !options_.one_way; }
    void check_from_peer(const char* what, std::span<const std::byte> bytes,
                         std::uint64_t seed) const;
    void label(Buffer& buffer, const std::string& text) const;
    void read();
    void exchange_messages(Buffer& received);
    void ping_pong(std::size_t size);
    void await_mark(const std::byte& place, std::uint64_t round) const;

    const Options& options_;
    Bootstrap& bootstrap_;
    Link& link_;
    const bool client_;
    const bool stock_;
    const std::size_t size_;
    const std::uint64_t count_;
    std::optional<Buffer> for_stock_to_read_;
};

}  // namespace dapple::tools::basic
