// The model of one direction of a connection: what each post must do, by the guarantees.
#include "tests/faults/flow.hpp"

#include <algorithm>
#include <cstring>

namespace dapple::test {
namespace {

constexpr unsigned largest_bits = 18;
constexpr size_t largest = size_t{1} << largest_bits;
constexpr size_t slack = 64;  // to vary the alignment in, and to show a stray byte
constexpr size_t slot_size = largest + 2 * slack;
constexpr size_t flag_offset = 2 * largest;  // one word, past what other requests reach

}  // namespace

Flow::Flow(Adapter& from, const Endpoint& initiator, Adapter& to, const Endpoint& target,
           Random& random)
    : to_(to),
      initiator_(initiator),
      target_(target),
      random_(random),
      operations_(from.operations()),
      is_soft_(from.is_soft()),
      read_segments_(static_cast<size_t>(from.endpoint_attributes().max_rdma_read_iov)),
      locals_(from.buffer(depth * slot_size)),
      inboxes_(to.buffer(depth * slot_size)),
      region_(to.buffer(flag_offset + 8, both_memories[random.below(2)])),
      model_(region_.size) {}

Segments Flow::split(const Buffer& buffer, size_t most) {
    std::vector<Buffer> pieces;
    Buffer rest = buffer;
    while (pieces.size() + 1 < most && rest.size > 1 && random_.one_in(3)) {
        const size_t cut = 1 + random_.any_scale(largest_bits) % (rest.size - 1);
        const size_t head = random_.one_in(2) ? cut : rest.size - cut;
        pieces.push_back(rest.first(head));
        rest = rest.slice(head, rest.size - head);
    }
    if (rest.size > 0) pieces.push_back(rest);
    return pieces;
}

void Flow::post_request() {
    const Op op = operations_[random_.below(operations_.size())];
    const size_t size =
        is_atomic(op) ? 8 : random_.any_scale(random_.one_in(8) ? largest_bits : 11);
    // Mostly near the start, so that requests overlap and any reordering shows.
    const size_t offset =
        random_.any_scale(largest_bits) & (is_atomic(op) ? ~size_t{7} : ~size_t{0});
    post(op, size, offset, random_.one_in(3));
}

void Flow::post(Op op, size_t size, size_t offset, bool suppress) {
    if (requests_.size() == depth) await_request();
    suppress =
        suppress && requests_.size() + 1 < depth;  // a full queue needs an event to free a slot
    const uint64_t id = next_cookie_++;
    const size_t shift = is_atomic(op) ? 0 : random_.below(slack);
    const Buffer local = locals_.slot(id % depth, slot_size).slice(shift, size);

    Request request{op, {}, region_.slice(offset, size).remote(), id, suppress ? suppressed : 0};
    request.local = split(local, is_atomic(op) ? 1 : op == Op::read ? read_segments_ : 4);
    request.operand = is_atomic(op) ? random_.next() : static_cast<uint32_t>(id);
    request.swap = random_.next();
    if (op == Op::compare_swap && random_.one_in(2))
        std::memcpy(&request.operand, &model_[offset], 8);
    // A device lets a request overtake an earlier read unless it is fenced.
    if (!is_soft_ || random_.one_in(16)) request.flags |= DAT_COMPLETION_BARRIER_FENCE_FLAG;

    if (takes_receive(op)) {
        // A device that finds no receive pauses for long, or gives up.
        if (!is_soft_) supply_receives(messages_posted_ + 1);
        messages_.push_back({op, size, id});
        ++messages_posted_;
    }
    requests_.push_back({op, id, suppress, messages_posted_, local, {}});
    apply(request, offset, requests_.back());
    initiator_.post(request);
}

void Flow::apply(const Request& request, size_t offset, Posted& posted) {
    const Buffer modelled{.data = &model_[offset], .size = posted.local.size};
    if (request.op == Op::read || is_atomic(request.op)) {
        posted.result.assign(modelled.data, modelled.data + modelled.size);
        posted.local.clear();
    } else {
        posted.local.fill(request.cookie);
        if (request.op != Op::send) modelled.fill(request.cookie);
    }
    if (request.op == Op::fetch_add) modelled.set_word(modelled.word() + request.operand);
    if (request.op == Op::compare_swap && modelled.word() == request.operand) {
        modelled.set_word(request.swap);
    }
}

Buffer Flow::receive_buffer(uint64_t cookie) const {
    return inboxes_.slot(cookie % depth, slot_size).slice(cookie * 7 % slack, largest + slack);
}

void Flow::post_receive() {
    if (receives_posted_ - receives_taken_ == depth) return;
    target_.receive(split(receive_buffer(receives_posted_), 4), receives_posted_);
    ++receives_posted_;
}

void Flow::supply_receives(uint64_t total) {
    while (receives_posted_ < total) {
        if (receives_posted_ - receives_taken_ == depth) {
            on_receive_event(either_way(target_.receives).next());
        }
        post_receive();
    }
}

void Flow::poll() {
    if (random_.one_in(2)) {
        if (const auto event = initiator_.requests.try_dequeue()) on_request_event(*event);
    } else {
        if (const auto event = target_.receives.try_dequeue()) on_receive_event(*event);
    }
}

void Flow::await_request() {
    const auto next = std::ranges::find(requests_, false, &Posted::is_suppressed);
    if (next == requests_.end()) return;
    supply_receives(next->receives_needed);
    const Context context("waiting for a ", next->op, " of ", next->local.size, " bytes");
    on_request_event(either_way(initiator_.requests).next());
}

void Flow::on_request_event(const DAT_EVENT& event) {
    const Context context(event);
    const auto completion = dto(event);
    CHECK_EQUAL(initiator_.handle, completion.ep_handle);
    for (;; requests_.pop_front()) {
        CHECK(!requests_.empty());
        if (requests_.front().cookie == completion.user_cookie.as_64) break;
        if (!requests_.front().is_suppressed)
            fail(text("request ", requests_.front().cookie, " is lost"));
        on_success(requests_.front());
    }
    const Posted& posted = requests_.front();
    if (completion.status == DAT_DTO_SUCCESS) {
        CHECK(!posted.is_suppressed);
        CHECK_EQUAL(posted.local.size, completion.transfered_length);
        on_success(posted);
    } else {
        CHECK(may_fail_);
        if (is_soft_ || request_failed_) CHECK_EQUAL(DAT_DTO_ERR_FLUSHED, completion.status);
        request_failed_ = true;
    }
    requests_.pop_front();
    free_retired_keys();
}

void Flow::on_success(const Posted& posted) {
    const Context context("the ", posted.op, " with cookie ", posted.cookie);
    CHECK(!request_failed_);
    if (!posted.result.empty()) posted.local.expect_bytes(posted.result.data());
    messages_completed_ = posted.receives_needed;
}

void Flow::on_receive_event(const DAT_EVENT& event) {
    const Context context(event);
    const auto completion = dto(event);
    CHECK(receives_taken_ < receives_posted_);
    CHECK_EQUAL(receives_taken_, completion.user_cookie.as_64);
    CHECK_EQUAL(target_.handle, completion.ep_handle);
    const Buffer inbox = receive_buffer(receives_taken_++);
    if (completion.status != DAT_DTO_SUCCESS) {
        CHECK_EQUAL(DAT_DTO_ERR_FLUSHED, completion.status);
        CHECK(may_fail_ || messages_.empty());
        if (!messages_.empty()) inbox.clear();
        return;
    }
    CHECK_EQUAL(++messages_received_, receives_taken_);  // no success after a flush
    CHECK(!messages_.empty());
    const Message message = messages_.front();
    messages_.pop_front();
    CHECK_EQUAL(message.size, completion.transfered_length);
    const size_t stored = message.op == Op::send ? message.size : 0;
    inbox.first(stored).expect_pattern(message.seed);
    inbox.slice(stored, slack).expect_clear();
    inbox.first(stored).clear();
    const bool has_immediate = int{event.event_number} == DAT_IB_DTO_EVENT;
    CHECK_EQUAL(message.op == Op::write_immediate, has_immediate);
    if (has_immediate)
        CHECK_EQUAL(static_cast<uint32_t>(message.seed), extension_data(event).val.immed.data);
}

void Flow::change_key() {
    if (is_iwarp_device(to_)) return;  // there a completed write may still need its key
    retired_.push_back({region_.lmr, next_cookie_});
    region_ = to_.register_memory(region_);
    free_retired_keys();
}

void Flow::free_retired_keys() {
    const uint64_t oldest = requests_.empty() ? next_cookie_ : requests_.front().cookie;
    for (; !retired_.empty() && retired_.front().last_user <= oldest; retired_.pop_front()) {
        CHECK_OK(dat_lmr_free(retired_.front().lmr));
    }
}

void Flow::go_passive() {
    supply_receives();
    const Buffer flag = region_.slice(flag_offset, 8);
    post(Op::write, 8, flag_offset, random_.one_in(2));
    const uint64_t raised = Buffer{.data = &model_[flag_offset], .size = 8}.word();
    const auto landed = [&] { return flag.word() == raised; };
    (random_.one_in(4) ? sleep_until : spin_until)(landed, "a flag, with no call", {});
    if (is_soft_) region_.expect_bytes(model_.data());
    if (!is_soft_) quiesce();  // a device may store the flag more than once
    flag.clear();
    std::fill_n(&model_[flag_offset], 8, 0);
}

void Flow::seal() {
    if (!requests_.empty() && requests_.back().is_suppressed) post(Op::write, 0, 0, false);
}

void Flow::quiesce() {
    if (is_iwarp_device(to_)) post(Op::read, 1, 0, false);  // there only this proves placement
    seal();
    while (!requests_.empty()) await_request();
    region_.expect_bytes(model_.data());
}

void Flow::wind_up() {
    while (!requests_.empty()) on_request_event(initiator_.requests.next());
    while (receives_taken_ < receives_posted_) on_receive_event(target_.receives.next());
    initiator_.requests.expect_empty();
    target_.receives.expect_empty();
    if (!is_iwarp_device(to_)) CHECK_AT_MOST(messages_received_, messages_completed_);
    if (request_failed_ || is_iwarp_device(to_)) {  // then any part of a write may have landed
        region_.clear();
        std::ranges::fill(model_, 0);
    }
    region_.expect_bytes(model_.data());

    messages_.clear();
    messages_posted_ = messages_completed_ = messages_received_ = 0;
    receives_posted_ = receives_taken_ = 0;
    may_fail_ = request_failed_ = false;
}

}  // namespace dapple::test
