// Fuzzes the slots that a shared-memory peer can publish. Whatever they hold, the link passes up
// only known frames with payloads inside the peer's ring, and nothing after it has been closed.
//
// The input is a run of slots. The first byte of each chooses: 0xff keeps its own sequence number,
// 0xfe makes the sink refuse it, and an odd one offers it to the fast path first. The second byte
// can make the peer retract the slot, or say that it has offered it for a split copy.
#include <cstdlib>
#include <cstring>

#include "provider/soft/shm/records.hpp"

namespace {

using namespace dapple;
using namespace dapple::soft;

constexpr uint8_t retracts = 0xff;
constexpr uint8_t offers_split = 0xfe;

void insist(bool condition) {
    if (!condition) std::abort();
}

bool lies_within(Bytes part, Bytes whole) {
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(part.data()) - reinterpret_cast<uintptr_t>(whole.data());
    return offset <= whole.size() && part.size() <= whole.size() - offset;
}

class CheckingOwner final : public LinkOwner, public FrameSink, private ChannelOwner {
public:
    explicit CheckingOwner(const shm::Segment& segment) : segment_(segment) {}

    bool on_frame(const Frame& frame, uint32_t placed, Bytes rest) noexcept override {
        insist(frame.type <= FrameType::atomic_response && frame.type != FrameType::immediate);
        insist(placed == 0 || (frame.type == FrameType::send && rest.empty()));
        insist(placed + rest.size() == (frame.has_payload() ? frame.length : 0));
        insist(rest.empty() || lies_within(rest, current->body) ||
               lies_within(rest, segment_.bulk[0]));
        insist(!is_retracted || !shm::needs_claim(frame));
        insist(!on_fast_path || (frame.last && placed == 0 && rest.size() <= shm::short_size));
        return take_record();
    }
    bool on_control(ControlState /*control*/) noexcept override { return take_record(); }
    bool on_ack(Ack /*ack*/) noexcept override {
        insist(!is_closed);
        is_closed = refuses;
        return !is_closed;
    }
    bool wants_input() const noexcept override { return true; }

    const shm::Slot* current = nullptr;
    bool refuses = false;
    bool is_retracted = false;
    bool on_fast_path = false;
    bool is_closed = false;
    size_t records = 0;

private:
    bool take_record() {
        insist(!is_closed);
        ++records;
        is_closed = refuses;
        return !is_closed;
    }

    void on_malformed() noexcept override { insist(!std::exchange(is_closed, true)); }
    ChannelOwner& endpoint() noexcept override { return *this; }

    // No record leads to any of these. Direct copies are off, so a split copy is declined.
    Spans placement(const Frame& /*frame*/, uint32_t /*offset*/, uint32_t /*length*/,
                    std::span<iovec> /*out*/) noexcept override {
        std::abort();
    }
    Task& task() noexcept override { std::abort(); }
    void on_established(Link& /*link*/, const Path& /*path*/, const LinkTraits& /*traits*/,
                        Bytes /*private_data*/) noexcept override {
        std::abort();
    }
    void on_dial_failed(DialFailure /*failure*/) noexcept override { std::abort(); }
    void on_terminated(Fault /*fault*/) noexcept override { std::abort(); }
    void on_ended(CloseReason /*reason*/, Bytes /*data*/) noexcept override { std::abort(); }
    void established(const Path& /*path*/, Bytes /*data*/) noexcept override { std::abort(); }
    void closed(CloseReason /*reason*/, Bytes /*data*/) noexcept override { std::abort(); }
    bool holds_shared_receives(uint32_t /*count*/) noexcept override { std::abort(); }

    const shm::Segment& segment_;
};

// Takes back the record before `end` as a writer would, unless that has an owner already.
bool retract(shm::Side& reader, uint32_t end) {
    const uint64_t claim = reader.claim;
    const bool has_owner = !is_ahead(end, static_cast<uint32_t>(claim));
    if (has_owner || (claim & shm::RingReader::retracted) != 0) return false;
    reader.claim = end | shm::RingReader::retracted;
    return true;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    Mapping memory = Mapping::anonymous(sizeof(shm::Segment));
    shm::initialise_segment(memory.data());
    auto& segment = *reinterpret_cast<shm::Segment*>(memory.data());
    CheckingOwner owner(segment);
    const Relaxed<uint32_t> peer_count{1};
    shm::ShmLink link(owner, {.socket = {},
                              .segment = std::move(memory),
                              .peer = std::make_shared<shm::Peer>(shm::Identity{}, 0),
                              .end = shm::Attachment::End::accepting,
                              .policy = {.direct = false, .split_patience = {}},
                              .identity = 0,
                              .peer_count = peer_count});
    shm::Side& own = segment.sides[1];

    for (uint32_t count = 0; count < size / sizeof(shm::Slot) && !owner.is_closed; ++count) {
        const uint8_t* const bytes = data + count * sizeof(shm::Slot);
        const uint32_t index = first_count + count;
        shm::Slot& slot = segment.slots[0][index % shm::slot_count];
        std::memcpy(static_cast<void*>(&slot), bytes, sizeof slot);
        if (bytes[0] != 0xff) slot.sequence = shm::sequence_of(index);
        if (bytes[1] == offers_split) shm::SplitCopy(segment.sides[0], own).offer(index);
        // A writer retracts only Writes and Reads.
        const auto type = static_cast<FrameType>(slot.kind);
        owner.is_retracted = bytes[1] == retracts &&
                             shm::needs_claim(shm::decode(slot, type, slot.flags, 0)) &&
                             retract(own, index + 1);
        owner.current = &slot;
        owner.refuses = bytes[0] == 0xfe;
        owner.records = 0;

        const bool published = slot.sequence == shm::sequence_of(index);
        insist(link.has_input() == published);
        owner.on_fast_path = true;
        const bool taken = bytes[0] % 2 == 1 && link.receive_short(owner);
        owner.on_fast_path = false;
        if (owner.is_closed) break;
        insist((taken || link.receive(owner) != Link::Input::none) == published);
        if (!published || owner.is_closed) break;

        // Only a record that was retracted, or whose split copy was declined, goes unreported.
        const bool may_be_skipped = owner.is_retracted || (slot.flags & shm::flag::split) != 0;
        insist(own.consumed == index + 1);
        insist(owner.records == 1 || (owner.records == 0 && may_be_skipped));
    }

    // Nothing was written, so no count of consumed slots may have made more room than a ring has.
    uint32_t room = 0;
    while (room <= shm::slot_count && link.push_status({}, {})) ++room;
    insist(room == shm::slot_count);
    return 0;
}
