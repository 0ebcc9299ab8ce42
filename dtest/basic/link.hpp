// dtest's connection: its buffers, its checked completions, and the notes that keep it in step.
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

// What the stock program's two buffers start with, but for a label at the front.
inline constexpr std::byte inbox_filler{'a'};
inline constexpr std::byte outbox_filler{'b'};
inline constexpr std::size_t stock_label_size = 64;

class Link {
public:
    Link(const Options& options, Meeting& meeting);

    // Connects and trades keys.
    void open();

    // A note is a message that holds the inbox's key. Each side has room for three.
    void send_note(bool last = false);
    // Later notes hold this buffer's key instead.
    void advertise(Buffer& buffer);
    void receive_note();
    // A write with immediate data uses up the receive of a note.
    void receive_immediate(std::uint32_t immediate);
    void receive(std::uint64_t cookie, std::size_t length);

    // Once the client has the server's `last` transfer it disconnects, which may flush it.
    template <typename Type = dat::Completed>
    void complete(std::uint64_t cookie, std::size_t length, bool last = false) {
        const DAT_EVENT event = next(requests_);
        if (last && !meeting_.is_client() && is_flushed(event)) return;
        check(dat::expect<Type>(event), cookie, length);
    }

    const dat::Ep& ep() const { return ep_; }
    dat::Remote peers_inbox(std::size_t size) const {
        return {peer_.virtual_address, static_cast<DAT_SEG_LENGTH>(size), peer_.rmr_context};
    }

    Buffer outbox;
    Buffer inbox;

private:
    static bool is_flushed(const DAT_EVENT& event);
    void check(const dat::Transfer& done, std::uint64_t cookie, std::size_t length) const;
    const dat::Ep& prepare();
    DAT_EVENT next(const dat::Evd& evd) const;

    const Options& options_;
    Meeting& meeting_;
    struct {
        dat::Remote out;
        std::array<dat::Remote, 3> in;
    } notes_{};
    const dat::Lmr notes_region_;
    std::size_t notes_received_ = 0;
    dat::Remote peer_{};
    const dat::Cno cno_;
    const dat::Evd receives_;
    const dat::Evd requests_;
    dat::Ep ep_;
};

}  // namespace dapple::tools::basic
