#include "extensions/ud/channel.hpp"

#include <cstring>

namespace dapple::ib::ud {
namespace {

Token new_token() noexcept {
    static std::atomic<Token> last{0};
    return ++last;
}

DAT_IB_EXTENSION_EVENT_DATA data_about(DAT_IB_EXT_TYPE type, const Address& remote) noexcept {
    DAT_IB_EXTENSION_EVENT_DATA data = extension_data(type);
    std::memcpy(&data.remote_ah.ia_addr, remote.get(), remote.size());
    return data;
}

}  // namespace

DAT_IB_EXTENSION_EVENT_DATA extension_data(DAT_IB_EXT_TYPE type) noexcept {
    DAT_IB_EXTENSION_EVENT_DATA data;
    std::memset(&data, 0, sizeof data);
    data.type = type;
    return data;
}

void set_extension_data(DAT_EVENT& event, DAT_IB_EVENT_NUMBER number,
                        const DAT_IB_EXTENSION_EVENT_DATA& data) noexcept {
    event.event_number = static_cast<DAT_EVENT_NUMBER>(number);
    std::memcpy(event.event_extension_data, &data, sizeof data);
}

DatagramChannel::DatagramChannel(Endpoint& endpoint, std::unique_ptr<DatagramQueues> queues,
                                 uint32_t mtu, AbortHandler on_abort)
    : endpoint_(endpoint),
      mtu_(mtu),
      on_abort_(std::move(on_abort)),
      sends_(endpoint.requests.finished()),
      queues_(std::move(queues)) {}

// On a datagram endpoint only the control lock's holder writes the counters of connection events.
void DatagramChannel::count(TrafficCounter counter) noexcept { endpoint_.counters.add(counter); }

const Destination* DatagramChannel::find_destination(Token token) noexcept {
    const std::lock_guard guard(destinations_lock_);
    const auto found = destinations_.find(token);
    return found != destinations_.end() ? found->second.get() : nullptr;
}

DAT_RETURN DatagramChannel::post_request(Cookie& cookie, Segments segments,
                                         const Operands* operands) noexcept {
    if (cookie.opcode != Opcode::send_datagram) return invalid_handle<Endpoint>();
    if (cookie.length > mtu_) return error(DAT_LENGTH_ERROR);
    const Destination* const to = find_destination(static_cast<Token>(operands->remote_address));
    if (to == nullptr) return bad_argument(4);
    const DAT_RETURN outcome = queues_->post_send(cookie, segments, *to);
    if (outcome == DAT_SUCCESS) ++sends_;
    return outcome;
}

void DatagramChannel::abort(CloseReason reason) noexcept {
    on_abort_(*this);
    queues_->abort(reason);
}

Token DatagramChannel::keep_context(DAT_EVENT& event, Bytes private_data) {
    const Token token = new_token();
    std::vector<std::byte>& kept =
        contexts_.try_emplace(token, private_data.begin(), private_data.end()).first->second;
    event.event_data.connect_event_data = {endpoint_.handle(), static_cast<DAT_COUNT>(kept.size()),
                                           kept.empty() ? nullptr : kept.data()};
    return token;
}

void DatagramChannel::describe_established(DAT_EVENT& event, DAT_IB_EXT_TYPE side,
                                           ResolvedPeer peer, Bytes private_data) {
    free_retired();
    const Token context = keep_context(event, private_data);
    const Token address = new_token();
    try {
        const std::lock_guard guard(destinations_lock_);
        destinations_[address] = std::move(peer.destination);
        endpoint_.counters.add(TrafficCounter::addresses_resolved);
        endpoint_.counters.add(side == DAT_IB_UD_REMOTE_AH ? TrafficCounter::established_active
                                                           : TrafficCounter::established_passive);
    } catch (...) {
        free_context(context);
        throw;
    }
    DAT_IB_EXTENSION_EVENT_DATA data = data_about(side, peer.address);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    data.remote_ah.ah = reinterpret_cast<ibv_ah*>(address);
    data.remote_ah.qpn = peer.number;
    data.context.as_index = context;
    set_extension_data(event, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, data);
}

void DatagramChannel::describe_rejected(DAT_EVENT& event, const Address& remote,
                                        Bytes private_data) {
    DAT_IB_EXTENSION_EVENT_DATA data = data_about(DAT_IB_UD_CONNECT_REJECT, remote);
    data.context.as_index = keep_context(event, private_data);
    set_extension_data(event, DAT_IB_UD_CONNECTION_REJECT_EVENT, data);
}

void DatagramChannel::describe_error(DAT_EVENT& event, const Address& remote) const noexcept {
    event.event_data.connect_event_data = {endpoint_.handle(), 0, nullptr};
    DAT_IB_EXTENSION_EVENT_DATA data = data_about(DAT_IB_UD_CONNECT_ERROR, remote);
    data.status = DAT_IB_OP_ERR;
    set_extension_data(event, DAT_IB_UD_CONNECTION_ERROR_EVENT, data);
}

bool DatagramChannel::free_address(Token token) {
    {
        const auto guard = wait_for_lock(endpoint_.ia().reactor, endpoint_.lock);
        const auto found = destinations_.find(token);
        if (found == destinations_.end()) return false;
        Retired& retired = retired_.emplace_back();
        retired = {sends_, std::move(found->second)};
        destinations_.erase(found);
    }
    free_retired();
    return true;
}

void DatagramChannel::free_retired() noexcept {
    const uint64_t finished = endpoint_.requests.finished();
    while (!retired_.empty() && retired_.front().sends <= finished) retired_.pop_front();
}

}  // namespace dapple::ib::ud
