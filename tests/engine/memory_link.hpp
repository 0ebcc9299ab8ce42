// A link whose wire is a queue in this thread's memory, so that a test decides when each record
// arrives and how much room there is.
#pragma once

#include <array>
#include <cstring>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "provider/soft/link.hpp"

namespace dapple::test {

class MemoryLink final : public soft::Link {
public:
    // A fragment, or a status if `control` is set.
    struct Record {
        soft::Ack ack;
        soft::Frame frame{};
        std::vector<std::byte> payload{};
        std::optional<soft::ControlState> control{};
        bool first = true;
        bool placed = false;
        bool retracted = false;  // only its Ack still counts
    };

    void close(const soft::Termination& its_termination) noexcept override {
        termination = its_termination;
    }

    Pushed push(const soft::Frame& message, const soft::Sgl& payload, uint32_t& offset,
                soft::Ack ack) noexcept override {
        const uint32_t total = message.has_payload() ? message.length : 0;
        do {
            if (output.size() >= capacity) return Pushed::partly;
            const uint32_t left = total - offset;
            const uint32_t size = left < fragment_size + soft::tail_size ? left : fragment_size;
            Record record{.ack = ack, .frame = message, .first = offset == 0};
            record.payload.resize(size);
            if (!gather(record.payload.data(), payload, offset, size)) return Pushed::bad_memory;
            if (message.has_payload()) record.frame.length = size;
            record.frame.address += offset;
            record.frame.remaining = left - size;
            record.frame.last = left == size;
            output.push_back(std::move(record));
            offset += size;
        } while (offset != total);
        return Pushed::wholly;
    }
    bool push_status(soft::Ack ack, soft::ControlState control) noexcept override {
        if (output.size() >= capacity) return false;
        output.push_back({.ack = ack, .control = control});
        return true;
    }
    bool flush() noexcept override { return true; }
    uint64_t progress() const noexcept override { return 0; }

    // Passes up one record.
    Input receive(soft::FrameSink& sink) noexcept override {
        if (peer->output.empty() || !sink.wants_input()) return Input::none;
        const Record record = std::move(peer->output.front());
        peer->output.pop_front();
        if (!sink.on_ack(record.ack) || record.retracted) return Input::some;
        if (record.control) {
            sink.on_control(*record.control);
        } else if (record.placed) {
            sink.on_frame(record.frame, record.frame.length, {});
        } else {
            const uint32_t placed = uses_placement ? place_body(record, sink) : 0;
            sink.on_frame(record.frame, placed, Bytes(record.payload).subspan(placed));
        }
        return Input::some;
    }

    bool watch(const soft::Interest& /*interest*/) noexcept override { return true; }
    pollfd sleep_descriptor(const soft::Interest& /*interest*/) const noexcept override {
        return {-1, 0, 0};
    }
    void on_woken(uint32_t /*events*/) noexcept override {}
    Clock::duration reaction_time() const noexcept override { return {}; }
    void nudge() noexcept override {}

    Reach reach(const soft::Frame& request, uint32_t credit) noexcept override {
        target_ = !is_direct                              ? nullptr
                  : request.type == soft::FrameType::send ? granted_receive(request, credit)
                                                          : granted_memory(request);
        return target_ != nullptr ? Reach::by_copy : Reach::none;
    }
    Placed place(const soft::Frame& request, const soft::Sgl& local, uint32_t& offset,
                 soft::Ack ack) noexcept override {
        const bool copied = request.type == soft::FrameType::read
                                ? scatter(local, 0, {target_, request.length}, true)
                                : gather(target_, local, 0, request.length);
        if (!copied) return Placed::no;
        if (request.type == soft::FrameType::send) {
            output.push_back({.ack = ack, .frame = request, .placed = true});
        }
        offset = request.length;
        return Placed::wholly;
    }
    bool can_retract(const soft::Frame& request) noexcept override {
        return granted_memory(request) != nullptr;
    }
    bool retract(uint32_t count) noexcept override {
        std::vector<Record*> fragments;
        for (auto record = output.rbegin(); count != 0; ++record) {
            if (record == output.rend()) return false;
            if (record->control || record->retracted || record->frame.is_response()) continue;
            fragments.push_back(&*record);
            count -= record->first ? 1 : 0;
        }
        for (Record* const fragment : fragments) fragment->retracted = true;
        is_direct = true;
        return true;
    }

    void grant(const soft::Grant& grant) noexcept override { grants_[grant.key] = grant; }
    uint32_t max_receive_grants() const noexcept override { return 4; }
    void grant_receive(const soft::ReceiveGrant& grant) noexcept override {
        receive_grants_[grant.credit] = grant;
    }

    MemoryLink* peer = nullptr;
    size_t capacity = SIZE_MAX;  // in records
    uint32_t fragment_size = 4096;
    bool uses_placement = false;  // payloads go to FrameSink::placement(), as over TCP
    bool is_direct = false;       // requests use the peer's grants
    std::deque<Record> output;    // what the peer has yet to take
    std::optional<soft::Termination> termination;

private:
    static uint32_t place_body(const Record& record, soft::FrameSink& sink) noexcept {
        if (record.payload.size() <= soft::tail_size) return 0;
        std::array<iovec, soft::max_segments> spans;
        uint32_t placed = 0;
        for (const iovec& span :
             sink.placement(record.frame, 0, record.frame.length - soft::tail_size, spans)) {
            std::memcpy(span.iov_base, &record.payload[placed], span.iov_len);
            placed += span.iov_len;
        }
        return placed;
    }
    std::byte* granted_memory(const soft::Frame& request) const noexcept {
        const auto found = peer->grants_.find(request.key);
        if (found == peer->grants_.end() || request.is_atomic() || request.with_immediate) {
            return nullptr;
        }
        return found->second.memory + (request.address - found->second.address);
    }
    std::byte* granted_receive(const soft::Frame& send, uint32_t credit) const noexcept {
        const auto found = peer->receive_grants_.find(credit);
        const bool fits = found != peer->receive_grants_.end() && send.length != 0 &&
                          send.length <= found->second.length;
        return fits ? found->second.memory : nullptr;
    }

    std::map<uint32_t, soft::Grant> grants_;
    std::map<uint32_t, soft::ReceiveGrant> receive_grants_;
    std::byte* target_ = nullptr;
};

}  // namespace dapple::test
