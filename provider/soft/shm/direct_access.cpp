#include "provider/soft/shm/direct_access.hpp"

#include "provider/soft/memory/memory_file.hpp"

namespace dapple::soft::shm {
namespace {

constexpr auto acquire = std::memory_order_acquire;

// A Write whose tail the kernel would store in pieces is left to the target's thread (guarantee 2).
bool kernel_can_end(uint64_t start, uint32_t length) {
    return kernel_stores_whole(start + length, std::min(length, tail_size));
}

}  // namespace

bool DirectAccess::look_up(uint32_t key) noexcept {
    awaits_file_ = false;
    const uint32_t used = std::min(peers_.grants_used.load(acquire), grant_count);
    for (uint32_t index = 0; index < used && key != 0; ++index) {
        const PublishedGrant& grant = peers_.grants[index];
        const uint64_t found = grant.tag.load(acquire);
        if (tag::key_of(found) != key) continue;
        Selected copy{.guard = {&grant.tag, found},
                      .address = grant.address.load(acquire),
                      .length = grant.length.load(acquire),
                      .memory = grant.memory.load(acquire),
                      .privileges = grant.privileges.load(acquire)};
        if (grant.mappable.load(acquire) != 0) {
            const MappedRegion& region = regions_[index];
            awaits_file_ = region.tag != found;
            if (awaits_file_) return false;
            // The mapping ends where the region does.
            const Mapping& mapping = region.mapping;
            if (mapping && copy.length <= mapping.size()) {
                copy.mapped = mapping.data() + (mapping.size() - copy.length);
            }
        }
        selected_ = copy;
        return grant.tag == found;
    }
    return false;
}

void DirectAccess::map(const RegionMessage& message, int file) noexcept {
    if (message.index >= grant_count) return;
    selected_ = {};
    MappedRegion& region = regions_[message.index];
    region = {message.tag, {}};
    const uint64_t end = message.file_offset + message.length;
    if (file < 0 || end < message.length || !is_sound_memory_file(file, end)) return;
    const uint64_t slack = message.file_offset % page_size();
    region.mapping = Mapping::shared(file, message.length + slack, Mapping::Access::read_write,
                                     static_cast<off_t>(message.file_offset - slack));
}

bool DirectAccess::can_copy(Frame request) noexcept {
    const uint64_t start = selected_.memory + (request.address - selected_.address);
    return !request.is_atomic() &&
           (request.type == FrameType::read || kernel_can_end(start, request.length)) && may_copy();
}

bool DirectAccess::select_receive(uint32_t credit, uint32_t length) noexcept {
    const PublishedReceive& receive = peers_.receives[credit % receive_grant_count];
    const uint64_t found = receive.tag.load(acquire);
    if (tag::key_of(found) == 0 || found >> 32 != credit) return false;
    receive_ = {.guard = {&receive.tag, found},
                .length = receive.length.load(acquire),
                .memory = receive.memory.load(acquire)};
    return length != 0 && length <= std::min<uint64_t>(receive_.length, quantum) &&
           kernel_can_end(receive_.memory, length) && may_copy();
}

bool DirectAccess::fill_receive(const Sgl& payload, uint32_t length) noexcept {
    return copy(receive_, tag::key_of(receive_.guard.tag), Direction::place, 0, payload, 0, length,
                true);
}

bool DirectAccess::access_mapped(const Frame& request, std::byte* remote, const Sgl& local,
                                 uint32_t offset, uint32_t size) const noexcept {
    if (local.may_fault) return false;
    // The tail passes through `end`, so that it is one piece whatever the local segments are.
    std::array<std::byte, tail_size> end;
    const uint32_t tail = offset + size == size_of(request) ? std::min(size, tail_size) : 0;
    const uint32_t body = size - tail;
    bool done = true;
    for_each_piece(local.spans, offset, body, [&](std::byte* piece, size_t length) {
        done = done && access_mapped(request, std::exchange(remote, remote + length),
                                     Contiguous{piece}, static_cast<uint32_t>(length), false);
    });
    if (!done || tail == 0) return done;
    const bool is_write = request.type == FrameType::write;
    return (!is_write || gather(end.data(), local, offset + body, tail)) &&
           access_mapped(request, remote, Contiguous{end.data()}, tail, true) &&
           (is_write || scatter(local, offset + body, Bytes(end).first(tail), true));
}

bool DirectAccess::copy(const Selected& target, uint64_t mark, Direction direction, uint64_t start,
                        const Sgl& local, uint32_t offset, uint32_t size, bool last) noexcept {
    const bool places = direction == Direction::place;
    const uint32_t tail = last ? std::min(size, tail_size) : 0;
    const uint32_t body = size - tail;
    std::array<std::byte, tail_size> end;
    if (places && !gather(end.data(), local, offset + body, tail)) return false;
    std::array<iovec, max_segments + 1> here;
    const size_t body_spans = slice(local.spans, offset, body, here).size();
    here[body_spans] = {end.data(), tail};
    const Spans all(here.data(), body_spans + (tail != 0 ? 1 : 0));

    auto* const there = reinterpret_cast<std::byte*>(target.memory + start);
    const auto transfer = [&](Spans mine, iovec first, iovec second = {}) {
        return copy_with_peer(own_, peer_, {direction, mine, first, second}, mark,
                              [&] { return *target.guard.published == target.guard.tag; });
    };
    bool done = false;
    if (!places || body == 0 || tail == 0) {
        done = transfer(all, {there, size}) &&
               (places || scatter(local, offset + body, Bytes(end).first(tail), true));
    } else if (pieces_land_in_order) {
        done = transfer(all, {there, body}, {there + body, tail});
    } else {
        done = transfer(all.first(body_spans), {there, body}) &&
               transfer(all.last(1), {there + body, tail});
    }
    own_.kernel_copies.store(own_.kernel_copies.load(std::memory_order_relaxed) + 1,
                             std::memory_order_relaxed);
    return done;
}

}  // namespace dapple::soft::shm
