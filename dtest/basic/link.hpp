// dtest's connection: its buffers, its checked completions, and the sync messages that keep the two
// sides in step.
#pragma once

#include <array>

#include "dtest/basic/options.hpp"

namespace dapple::tools::basic {

struct Buffer {
    Buffer(const dat::Pz& pz, std::size_t size, std::byte filler)
        : bytes(size, filler),
          region(pz, bytes, dat::Access::remote_read | dat::Access::remote_write) {}

    std::span<std::byte> first(std::size_t size) { return std::span(bytes).first(size); }
    dat::Local local(std::size_t size) { return region.local(first(size)); }

    std::vector<std::byte> bytes;
    dat::Lmr region;
};

// The bytes that fill the two buffers of uDAPL 2.1.10's dtest, after a label at the front.
inline constexpr std::byte incoming_filler{'a'};
inline constexpr std::byte outgoing_filler{'b'};
inline constexpr std::size_t stock_label_size = 64;

class Link {
public:
    Link(const Options& options, Bootstrap& bootstrap);

    // Connects and exchanges remote keys.
    void open();

    // A sync message holds the remote key of `incoming`. Each side posts receives for three.
    void send_sync(bool last = false);
    // Makes later sync messages hold this buffer's key instead.
    void advertise(Buffer& buffer);
    void receive_sync();
    // A write with immediate data consumes a receive that was posted for a sync message.
    void receive_immediate(std::uint32_t immediate);
    void receive(std::uint64_t cookie, std::size_t length);

    // The client disconnects as soon as it has the server's `last` transfer, so the server may see
    // that transfer flushed.
    template <typename Type = dat::Completed>
    void complete(std::uint64_t cookie, std::size_t length, bool last = false) {
        const DAT_EVENT event = next(requests_);
        if (last && !bootstrap_.is_client() && is_flushed(event)) return;
        check(dat::expect<Type>(event), cookie, length);
    }

    const dat::Ep& ep() const { return ep_; }
    dat::Remote peer_buffer(std::size_t size) const {
        return {peer_.virtual_address, static_cast<DAT_SEG_LENGTH>(size), peer_.rmr_context};
    }

    Buffer outgoing;
    Buffer incoming;

private:
    static bool is_flushed(const DAT_EVENT& event);
    void check(const dat::Transfer& done, std::uint64_t cookie, std::size_t length) const;
    const dat::Ep& prepare();
    DAT_EVENT next(const dat::Evd& evd) const;

    const Options& options_;
    Bootstrap& bootstrap_;
    struct {
        dat::Remote out;
        std::array<dat::Remote, 3> in;
    } syncs_{};
    const dat::Lmr syncs_region_;
    std::size_t syncs_received_ = 0;
    dat::Remote peer_{};
    const dat::Cno cno_;
    const dat::Evd receives_;
    const dat::Evd requests_;
    dat::Ep ep_;
};

}  // namespace dapple::tools::basic
