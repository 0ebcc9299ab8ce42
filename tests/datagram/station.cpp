#include "tests/datagram/station.hpp"

#include <linux/filter.h>

#include "tests/support/os/usage.hpp"

namespace dapple::test {

Resolution::Resolution(const DAT_EVENT& event)
    : number(event.event_number),
      endpoint(event.event_data.connect_event_data.ep_handle),
      type(extension_data(event).type),
      address(extension_data(event).remote_ah),
      context(extension_data(event).context),
      data(static_cast<const char*>(event.event_data.connect_event_data.private_data),
           event.event_data.connect_event_data.private_data_size) {}

DAT_RETURN DatagramEndpoint::try_ask(Service service, std::string_view data,
                                     DAT_TIMEOUT timeout) const {
    return dat_ep_connect(handle, reinterpret_cast<DAT_IA_ADDRESS_PTR>(&service.address),
                          service.qualifier, timeout, static_cast<DAT_COUNT>(data.size()),
                          const_cast<char*>(data.data()), DAT_QOS_BEST_EFFORT,
                          DAT_CONNECT_DEFAULT_FLAG);
}

void DatagramEndpoint::ask(const Service& service, std::string_view data, Where where) const {
    check_returns(DAT_SUCCESS, try_ask(service, data), "dat_ep_connect", where);
}

void DatagramEndpoint::accept(DAT_CR_HANDLE request, std::string_view data, Where where) const {
    const DAT_RETURN code = dat_cr_accept(request, handle, static_cast<DAT_COUNT>(data.size()),
                                          const_cast<char*>(data.data()));
    check_returns(DAT_SUCCESS, code, "dat_cr_accept", where);
}

Resolution DatagramEndpoint::expect(DAT_IB_EXT_TYPE type, Where where) const {
    int number = DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED;
    if (type == DAT_IB_UD_CONNECT_REJECT) number = DAT_IB_UD_CONNECTION_REJECT_EVENT;
    if (type == DAT_IB_UD_CONNECT_ERROR) number = DAT_IB_UD_CONNECTION_ERROR_EVENT;
    const Resolution got(connection.expect(number, where));
    check_equal(type, got.type, "the event's type", where);
    check(got.endpoint == handle, "the event names this endpoint", where);
    check_equal(number == DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, got.address.ah != nullptr,
                "whether it has an address handle", where);
    return got;
}

DAT_RETURN DatagramEndpoint::try_send_to(DAT_IB_ADDR_HANDLE address, Segments from, uint64_t id,
                                         int flags) const {
    return dat_ib_post_send_ud(handle, from.count(), from.data(), &address, cookie(id), flags);
}

void DatagramEndpoint::send_to(const DAT_IB_ADDR_HANDLE& address, Segments from,
                               Where where) const {
    check_returns(DAT_SUCCESS, try_send_to(address, std::move(from)), "dat_ib_post_send_ud", where);
    requests.expect_completion(0, DAT_DTO_SUCCESS, where);
}

void DatagramEndpoint::release(Resolution resolution, Where where) const {
    check_returns(DAT_SUCCESS, dat_ib_ud_cm_free(handle, resolution.context), "cm_free", where);
    check_returns(DAT_SUCCESS, dat_ib_ud_ah_free(handle, &resolution.address), "ah_free", where);
}

Station::Station(const EndpointOptions& options, const std::string& name)
    : Adapter(name), ep(datagram_endpoint(options)), listener(*this) {}

DAT_EP_ATTR Station::datagram_attributes(const EndpointOptions& options) const {
    DAT_EP_ATTR attributes = endpoint_attributes(options);
    attributes.service_type = static_cast<DAT_SERVICE_TYPE>(DAT_IB_SERVICE_TYPE_UD);
    return attributes;
}

DatagramEndpoint Station::datagram_endpoint(EndpointOptions options) const {
    DatagramEndpoint made;
    made.receives = evd(DAT_EVD_DTO_FLAG, options.depth);
    made.requests = evd(DAT_EVD_DTO_FLAG, options.depth);
    made.connection = options.connection.handle != DAT_HANDLE_NULL ? options.connection
                                                                   : evd(DAT_EVD_CONNECTION_FLAG);
    DAT_EP_ATTR attributes = datagram_attributes(options);
    CHECK_OK(dat_ep_create(ia, pz, made.receives.handle, made.requests.handle,
                           made.connection.handle, &attributes, &made.handle));
    return made;
}

DAT_CR_HANDLE Station::next_request(Where where) const {
    const DAT_EVENT event = listener.requests.expect(DAT_IB_UD_CONNECTION_REQUEST_EVENT, where);
    check_equal(DAT_IB_UD_CONNECT_REQUEST, extension_data(event).type, "its type", where);
    return event.event_data.cr_arrival_event_data.cr_handle;
}

uint64_t Station::records() const {
    const uint64_t freed = counter(ia, "records_freed");
    return counter(ia, "records_made") - freed;
}

void Station::await_count(const char* name, uint64_t value, Where where) const {
    sleep_until([&] { return counter(ia, name) >= value; }, name, where);
    check_equal(value, counter(ia, name), name, where);
}

std::string request_data(DAT_CR_HANDLE request) {
    DAT_CR_PARAM parameters{};
    CHECK_OK(dat_cr_query(request, DAT_CR_FIELD_ALL, &parameters));
    return {static_cast<const char*>(parameters.private_data),
            static_cast<size_t>(parameters.private_data_size)};
}

Resolved resolve(const DatagramEndpoint& from, const Station& station, const DatagramEndpoint& to,
                 Where where) {
    from.ask(station.listener.service, {}, where);
    to.accept(station.next_request(where), {}, where);
    const Resolution passive = to.expect(DAT_IB_UD_PASSIVE_REMOTE_AH, where);
    return {from.expect(DAT_IB_UD_REMOTE_AH, where), passive};
}

void expect_delivery(Station& sender, const DatagramEndpoint& from,
                     const DAT_IB_ADDR_HANDLE& address, Station& receiver,
                     const DatagramEndpoint& to, Where where) {
    constexpr size_t size = 100;
    const Buffer in = receiver.buffer(header_room + size);
    to.receive(in, 77, where);
    from.send_to(address, sender.buffer(size).fill(7), where);
    to.receives.expect_completion(77, DAT_DTO_SUCCESS, where);
    in.slice(header_room, size).expect_pattern(7, 0, where);
}

std::vector<int> udp_sockets() {
    std::vector<int> found;
    for (const std::string& name : list_directory("/proc/self/fd")) {
        const int descriptor = std::stoi(name);
        int protocol = 0;
        socklen_t size = sizeof protocol;
        if (getsockopt(descriptor, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) == 0 &&
            protocol == IPPROTO_UDP) {
            found.push_back(descriptor);
        }
    }
    return found;
}

void drop_arrivals(int socket, unsigned percent) {
    std::array<sock_filter, 5> code{{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<uint32_t>(SKF_AD_OFF + SKF_AD_RANDOM)),
        BPF_STMT(BPF_ALU | BPF_MOD | BPF_K, 100),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, percent, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, 0),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
    }};
    const sock_fprog program{code.size(), code.data()};
    CHECK_EQUAL(0, setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program));
}

}  // namespace dapple::test
