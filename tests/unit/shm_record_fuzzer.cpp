// Fuzzes the slots that a shared-memory peer can publish. Whatever they hold, the link passes up
// only known verbs with payloads inside the peer's ring, and nothing after it has been closed.
//
// The input is a run of slots. The first byte of each chooses: 0xff keeps its own sequence number,
// 0xfe makes the owner refuse it, and an odd one offers it to the express path first.
#include <cstdlib>
#include <cstring>

#include "provider/soft/shm/short.hpp"

namespace {

using namespace dapple;
using namespace dapple::soft;

void insist(bool condition) {
    if (!condition) std::abort();
}

bool lies_within(Bytes part, Bytes whole) {
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(part.data()) - reinterpret_cast<uintptr_t>(whole.data());
    return offset <= whole.size() && part.size() <= whole.size() - offset;
}

class CheckingOwner final : public LinkOwner, private ChannelOwner {
public:
    explicit CheckingOwner(const shm::Segment& segment) : segment_(segment) {}

    const shm::Slot* current = nullptr;
    bool refuses = false;
    bool is_closed = false;
    size_t records = 0;

private:
    bool take_record() {
        insist(!is_closed);
        ++records;
        is_closed = refuses;
        return !is_closed;
    }

    bool on_frame(const Frame& frame, uint32_t placed, Bytes rest) noexcept override {
        insist(placed == 0 && frame.type <= FrameType::atomic_response &&
               frame.type != FrameType::immediate);
        const bool carries = frame.type == FrameType::send || frame.type == FrameType::write ||
                             frame.type == FrameType::read_response;
        insist(rest.size() == (carries ? frame.length : 0));
        insist(rest.empty() || lies_within(rest, current->body) ||
               lies_within(rest, segment_.bulk[0]));
        return take_record();
    }
    bool on_control(ControlState /*control*/) noexcept override { return take_record(); }
    bool on_ack(Ack /*ack*/) noexcept override {
        insist(!is_closed);
        is_closed = refuses;
        return !is_closed;
    }
    void on_malformed() noexcept override { insist(!std::exchange(is_closed, true)); }
    ChannelOwner& endpoint() noexcept override { return *this; }

    // No record leads to any of these.
    void on_established(const Path& /*path*/, const LinkTraits& /*traits*/,
                        Bytes /*private_data*/) noexcept override {
        std::abort();
    }
    Spans destination(const Frame& /*frame*/, uint32_t /*offset*/, uint32_t /*length*/,
                      std::span<iovec> /*out*/) noexcept override {
        std::abort();
    }
    void on_absent() noexcept override { std::abort(); }
    void on_terminated(Fault /*fault*/) noexcept override { std::abort(); }
    void on_ended(CloseReason /*ending*/, Bytes /*data*/) noexcept override { std::abort(); }
    void established(const Path& /*path*/, Bytes /*data*/) noexcept override { std::abort(); }
    void closed(CloseReason /*ending*/, Bytes /*data*/) noexcept override { std::abort(); }
    bool holds_shared_receives(uint32_t /*count*/) noexcept override { std::abort(); }

    const shm::Segment& segment_;
};

class AcceptedLink final : public shm::ShmLink {
public:
    AcceptedLink(LinkOwner& link_owner, Descriptor& socket, Mapping& memory)
        : ShmLink(link_owner, socket, memory, End::accepting) {}
    void start() noexcept override {}
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    Mapping memory = Mapping::anonymous(sizeof(shm::Segment));
    auto& segment = *reinterpret_cast<shm::Segment*>(memory.data());
    CheckingOwner owner(segment);
    Descriptor no_socket;
    AcceptedLink link(owner, no_socket, memory);

    for (uint32_t index = 0; index < size / sizeof(shm::Slot) && !owner.is_closed; ++index) {
        const uint8_t* const bytes = data + index * sizeof(shm::Slot);
        shm::Slot& slot = segment.slots[0][index % shm::slot_count];
        std::memcpy(static_cast<void*>(&slot), bytes, sizeof slot);
        if (bytes[0] != 0xff) slot.sequence = index + 1;
        owner.current = &slot;
        owner.refuses = bytes[0] == 0xfe;

        const bool published = slot.sequence == index + 1;
        insist(link.may_have_input() == published);
        LinkOwner& handlers = owner;
        const auto on_ack = [&](Ack ack) { return handlers.on_ack(ack); };
        const auto on_frame = [&](const Frame& frame, Bytes payload) {
            insist(frame.last && payload.size() <= short_size);
            return handlers.on_frame(frame, 0, payload);
        };
        const bool expressed = bytes[0] % 2 == 1 && link.receive_short(on_ack, on_frame);
        insist((expressed || link.receive()) == published);
        if (!published) break;
        insist(owner.is_closed || owner.records == index + 1);
    }

    // Nothing was written, so no count of consumed slots may have made more room than a ring has.
    uint32_t room = 0;
    while (room <= shm::slot_count && link.push_status({}, {})) ++room;
    insist(room == shm::slot_count);
    return 0;
}
