#include "provider/soft/shm/placer.hpp"

#include <algorithm>
#include <cerrno>

#include "provider/soft/memory/copy.hpp"
#include "provider/soft/memory/keys.hpp"
#include "provider/soft/memory/memory_file.hpp"

namespace dapple::soft::shm {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;

// The kernel moves 8 bytes with one store, and fewer one byte at a time. That store is indivisible
// if it stays within a cache line (guarantee 2). Any other end is left to the target's thread.
constexpr bool kernel_can_end(uint64_t end, uint32_t length) {
    const uint64_t within_line = end % cache_line;
    return length == 1 || (length >= tail_size && (within_line == 0 || within_line >= tail_size));
}

void move_mapped(const Frame& request, Spans local, uint32_t offset, uint32_t size,
                 std::byte* remote) noexcept {
    const bool last = offset + size == size_of(request);
    if (is_atomic(request)) {
        const uint64_t old = apply_atomic(request, remote);
        scatter(local, 0, std::as_bytes(std::span(&old, 1)), true);
    } else if (request.type == FrameType::read) {
        scatter(local, offset, {remote + offset, size}, last);
    } else {
        const uint32_t tail = last ? std::min(size, tail_size) : 0;
        const uint32_t tail_offset = offset + size - tail;
        std::byte* next = remote + offset;
        for_each_piece(local, offset, size - tail, [&](const std::byte* piece, size_t length) {
            copy_direct(std::exchange(next, next + length), piece, length, request.length);
        });
        std::array<std::byte, tail_size> end;
        gather(end.data(), local, tail_offset, tail);
        store_tail(remote + tail_offset, end.data(), tail);
    }
}

}  // namespace

inline int Placer::index_of(uint32_t key) const noexcept {
    const uint32_t used = std::min(peers_.grants_used.load(relaxed), grant_count);
    for (uint32_t index = 0; index < used && key != 0; ++index) {
        if (peers_.granted_keys[index].load(std::memory_order_acquire) == key) {
            return static_cast<int>(index);
        }
    }
    return -1;
}

inline const Placer::View* Placer::view_of(int index, uint32_t key) const noexcept {
    return views_ && (*views_)[index].key == key ? &(*views_)[index] : nullptr;
}

// Nothing for a request that its grant does not allow: the target is the one to refuse it.
inline std::optional<Placer::Target> Placer::locate(int index,
                                                    const Frame& request) const noexcept {
    const Terms& terms = peers_.terms[index];
    const uint64_t offset = request.address - terms.address.load(std::memory_order_acquire);
    const uint64_t length = terms.length.load(std::memory_order_acquire);
    const uint64_t memory = terms.memory.load(std::memory_order_acquire) + offset;
    const uint32_t privileges = terms.privileges.load(std::memory_order_acquire);
    const bool allowed = (privileges & privilege_for(request)) != 0 && offset <= length &&
                         size_of(request) <= length - offset &&
                         (!is_atomic(request) || memory % sizeof(uint64_t) == 0);
    return allowed ? std::optional(Target{offset, memory, privileges}) : std::nullopt;
}

Link::Reach Placer::reach(const Frame& request, Peer& peer, bool may_copy) const noexcept {
    const int index = index_of(request.key);
    if (index < 0 || size_of(request) == 0) return Link::Reach::none;
    if (peers_.terms[index].mappable.load(relaxed) != 0) {
        const View* const view = view_of(index, request.key);
        if (view == nullptr || view->memory != nullptr) return Link::Reach::mapped;
    }
    // A polling peer takes a request from the ring far sooner than the kernel can copy it.
    const bool passive = (peers_.attention.load(relaxed) & attention::polling) == 0;
    return may_copy && passive && !is_atomic(request) && peer.allows_copies() ? Link::Reach::by_copy
                                                                              : Link::Reach::none;
}

void Placer::map(const RegionNotice& notice, int file) noexcept {
    if (!views_) views_.reset(new (std::nothrow) std::array<View, grant_count>);
    if (!views_ || notice.index >= grant_count) return;
    recent_ = {};
    View& view = (*views_)[notice.index];
    view = {notice.key, nullptr, notice.length, {}};
    const uint64_t end = notice.file_offset + notice.length;
    if (file < 0 || end < notice.length || !is_sound_memory_file(file, end)) return;
    const uint64_t slack = notice.file_offset % page_size();
    view.mapping = Mapping::shared(file, notice.length + slack, Mapping::Access::read_write,
                                   static_cast<off_t>(notice.file_offset - slack));
    if (view.mapping) view.memory = view.mapping.data() + slack;
}

bool Placer::awaits_file(const Frame& request) const noexcept {
    const int index = index_of(request.key);
    return index >= 0 && peers_.terms[index].mappable.load(relaxed) != 0 &&
           view_of(index, request.key) == nullptr;
}

Link::Placed Placer::place(const Frame& request, Spans local, uint32_t& offset,
                           Peer& peer) noexcept {
    const int index = index_of(request.key);
    const std::optional<Target> target = index >= 0 ? locate(index, request) : std::nullopt;
    if (!target || !peer.is_surely_alive()) return Link::Placed::no;
    const uint32_t total = size_of(request);
    // The last part always has the whole tail.
    const uint32_t size = total - offset <= quantum + tail_size ? total - offset : quantum;

    bool done = false;
    if (const View* const view = view_of(index, request.key);
        view != nullptr && view->memory != nullptr) {
        std::byte* const remote = view->memory + target->offset;
        own_.access = request.key | mapped_access;
        done = peers_.granted_keys[index] == request.key && target->offset <= view->length &&
               total <= view->length - target->offset;
        if (done) {
            move_mapped(request, local, offset, size, remote);
            recent_ = {request.key,  target->privileges, request.address - target->offset,
                       view->length, view->memory,       &peers_.granted_keys[index]};
        }
        own_.access.store(0, std::memory_order_release);
    } else if (!is_atomic(request) && peers_.terms[index].mappable.load(relaxed) == 0) {
        done = copy(request, local, offset, size, index, target->memory, peer);
    }
    if (!done) return Link::Placed::no;
    own_.placements.store(own_.placements.load(relaxed) + 1, relaxed);
    offset += size;
    return offset == total ? Link::Placed::wholly : Link::Placed::partly;
}

bool Placer::copy(const Frame& request, Spans local, uint32_t offset, uint32_t size, int index,
                  uint64_t address, Peer& peer) noexcept {
    const bool is_write = request.type == FrameType::write;
    if (is_write && !kernel_can_end(address + request.length, request.length)) return false;
    const uint32_t tail = offset + size == request.length ? std::min(size, tail_size) : 0;
    const uint32_t body = size - tail;

    // The tail passes through here, to be one piece whatever the local segments are.
    std::array<std::byte, tail_size> end;
    if (is_write) gather(end.data(), local, offset + body, tail);
    std::array<iovec, max_segments + 1> here;
    size_t here_count = slice(local, offset, body, here).size();
    here[here_count] = {end.data(), tail};

    const auto transfer = [&](Spans mine, uint64_t start, uint32_t first, uint32_t second) {
        auto* const there = reinterpret_cast<std::byte*>(start);
        __atomic_store_n(&own_.target[0].iov_base, there, __ATOMIC_RELAXED);
        own_.target[0].iov_len = first;
        own_.target[1] = {there + first, second};
        own_.access = request.key;
        ssize_t moved = -1;
        errno = 0;
        if (peers_.granted_keys[index] == request.key) {
            moved = (is_write ? process_vm_writev : process_vm_readv)(
                peer.copy_target(), mine.data(), mine.size(), own_.target.data(),
                second != 0 ? 2 : 1, 0);
        }
        own_.access.store(0, std::memory_order_release);
        if (moved < 0 && (errno == EPERM || errno == ENOSYS)) peer.forbid_copies();
        return moved == ssize_t{first} + second;
    };

    const Spans all(here.data(), here_count + (tail != 0 ? 1 : 0));
    const uint64_t start = address + offset;
    if (!is_write || body == 0 || tail == 0) {
        if (!transfer(all, start, size, 0)) return false;
        if (!is_write) scatter(local, offset + body, Bytes(end).first(tail), true);
        return true;
    }
    if (pieces_land_in_order) return transfer(all, start, body, tail);
    return transfer(all.first(here_count), start, body, 0) &&
           transfer(all.last(1), start + body, tail, 0);
}

}  // namespace dapple::soft::shm
