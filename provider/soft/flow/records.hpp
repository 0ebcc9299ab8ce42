// How frames are laid out in a flow's byte stream. dapple-flow(7) gives the format.
#pragma once

#include <optional>

#include "provider/soft/flow/protocol/flow.hpp"
#include "provider/soft/frame.hpp"

namespace dapple::soft::flow {

// A record never crosses a multiple of StreamBuffer::block_size, so it is whole in memory at both
// ends. A writer that has less room than this left in a block pads it.
inline constexpr size_t least_record_room = 128;
// The reader passes up only whole records, so a shorter one reaches its place sooner.
inline constexpr uint32_t max_record_payload = 32 * 1024;

// These write a record's header, and return its end. `fragment.length` bytes of payload follow if
// it has any.
std::byte* put_frame(std::byte* out, const Frame& fragment, Ack ack) noexcept;
std::byte* put_status(std::byte* out, Ack ack, ControlState control) noexcept;
void put_padding(std::span<std::byte> rest_of_block) noexcept;
size_t header_size(FrameType type) noexcept;

struct Record {
    enum class Kind : uint8_t { incomplete, malformed, padding, status, frame };

    // `rest_of_block` is how far the block goes on from the start of `bytes`, which is not empty.
    static Record parse(Bytes bytes, size_t rest_of_block) noexcept;

    Kind kind;
    size_t size = 0;
    Ack ack{};
    ControlState control{};
    Frame frame{};
    Bytes payload{};
};

Flow::LastWord to_last_word(const Termination& termination) noexcept;
Termination from_last_word(const Flow::LastWord& word) noexcept;

}  // namespace dapple::soft::flow
