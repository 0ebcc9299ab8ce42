// An open IA with a protection zone, and the objects made on it.
#include "tests/support/adapter.hpp"

#include <netinet/in.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace dapple::test {

void print(Text& out, Memory memory) {
    print(out, memory == Memory::ordinary ? "ordinary memory" : "allocator memory");
}

Adapter::Adapter(const std::string& name, Where where) {
    check_returns(DAT_SUCCESS, dat_ia_open(name.c_str(), 64, &async.handle, &ia), "dat_ia_open",
                  where);
    CHECK_OK(
        dat_ia_query(ia, nullptr, DAT_IA_FIELD_ALL, &limits, DAT_PROVIDER_FIELD_ALL, &provider));
    CHECK_OK(dat_pz_create(ia, &pz));
}

Adapter::~Adapter() {
    if (ia != DAT_HANDLE_NULL) dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
    for (const auto& [start, size] : mappings_) munmap(start, size);
}

void Adapter::close(Where where) {
    const DAT_RETURN code = dat_ia_close(std::exchange(ia, DAT_HANDLE_NULL), DAT_CLOSE_ABRUPT_FLAG);
    check_returns(DAT_SUCCESS, code, "dat_ia_close", where);
}

std::string Adapter::attribute(std::string_view name) const {
    for (DAT_COUNT i = 0; i < provider.num_provider_specific_attr; ++i) {
        const DAT_NAMED_ATTR& each = provider.provider_specific_attr[i];
        if (name == each.name) return each.value;
    }
    return "";
}

bool Adapter::supports(Op op) const {
    switch (op) {
        case Op::write_immediate: return attribute("DAT_IB_IMMED_DATA") == "TRUE";
        case Op::fetch_add: return attribute("DAT_IB_FETCH_AND_ADD") == "TRUE";
        case Op::compare_swap: return attribute("DAT_IB_CMP_AND_SWAP") == "TRUE";
        default: return true;
    }
}

bool Adapter::supports(DAT_RMR_SCOPE scope) const {
    const DAT_RMR_SCOPE supported = provider.rmr_scope_supported;
    return limits.max_rmrs > 0 && (supported == scope || supported == DAT_RMR_SCOPE_ANY);
}

std::vector<Op> Adapter::operations() const {
    std::vector<Op> all{Op::send, Op::write,     Op::write_immediate,
                        Op::read, Op::fetch_add, Op::compare_swap};
    std::erase_if(all, [&](Op op) { return !supports(op); });
    return all;
}

sockaddr_storage copy_of(const sockaddr& address) {
    sockaddr_storage copy{};
    const bool is_ipv6 = address.sa_family == AF_INET6;
    std::memcpy(&copy, &address, is_ipv6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in));
    return copy;
}

sockaddr_storage Adapter::address() const { return copy_of(*limits.ia_address_ptr); }

uint8_t* Adapter::map(size_t size, Where where) {
    const auto page = static_cast<size_t>(getpagesize());
    const size_t usable = (size + page - 1) / page * page;
    // MAP_NORESERVE is needed because a buffer that is never touched may be larger than the
    // machine's memory.
    void* start =
        mmap(nullptr, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    check(start != MAP_FAILED, "mmap", where);
    mappings_.emplace_back(start, usable + page);
    check(mprotect(start, usable, PROT_READ | PROT_WRITE) == 0, "mprotect", where);
    return static_cast<uint8_t*>(start);
}

Buffer Adapter::buffer(size_t size, Memory memory, Where where) {
    Buffer bytes{.size = size};
    if (memory == Memory::ordinary) {
        bytes.data = map(size, where);
    } else {
        void* start = nullptr;
        check_returns(DAT_SUCCESS, dapple_allocate(ia, size, &start), "dapple_allocate", where);
        bytes.data = static_cast<uint8_t*>(start);
        bytes.clear();
    }
    const int privileges = supports(Op::fetch_add) ? all_privileges : DAT_MEM_PRIV_ALL_FLAG;
    return register_memory(bytes, privileges, pz, where);
}

Buffer Adapter::register_memory(const Buffer& bytes, int privileges, DAT_PZ_HANDLE zone,
                                Where where) const {
    Buffer made{.data = bytes.data, .size = bytes.size};
    DAT_VLEN registered_size = 0;
    DAT_VADDR registered_address = 0;
    const DAT_RETURN code =
        dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = made.data}, made.size,
                       zone != DAT_HANDLE_NULL ? zone : pz,
                       static_cast<DAT_MEM_PRIV_FLAGS>(privileges), DAT_VA_TYPE_VA, &made.lmr,
                       &made.lmr_context, &made.rmr_context, &registered_size, &registered_address);
    check_returns(DAT_SUCCESS, code, "dat_lmr_create", where);
    return made;
}

Evd Adapter::evd(int flags, DAT_COUNT length, Where where) const {
    Evd made;
    const DAT_RETURN code = dat_evd_create(ia, length, DAT_HANDLE_NULL,
                                           static_cast<DAT_EVD_FLAGS>(flags), &made.handle);
    check_returns(DAT_SUCCESS, code, "dat_evd_create", where);
    return made;
}

DAT_EP_ATTR Adapter::endpoint_attributes(const EndpointOptions& options) const {
    DAT_EP_ATTR attributes{};
    attributes.service_type = DAT_SERVICE_TYPE_RC;
    attributes.max_message_size = limits.max_message_size;
    attributes.max_rdma_size = limits.max_rdma_size;
    attributes.max_recv_dtos = attributes.max_request_dtos = options.depth;
    attributes.max_recv_iov = attributes.max_request_iov = options.segments;
    attributes.max_rdma_write_iov = options.segments;
    attributes.max_rdma_read_iov =
        std::min(options.segments, limits.max_iov_segments_per_rdma_read);
    attributes.max_rdma_read_in = std::min(8, limits.max_rdma_read_per_ep_in);
    attributes.max_rdma_read_out = std::min(8, limits.max_rdma_read_per_ep_out);
    return attributes;
}

Endpoint Adapter::endpoint(EndpointOptions options, Where where) const {
    const DAT_COUNT length = options.evd_length != 0 ? options.evd_length : options.depth;
    const auto given_or_new = [&](Evd given, int flags, DAT_COUNT new_length) {
        return given.handle != DAT_HANDLE_NULL ? given : evd(flags, new_length, where);
    };
    Endpoint made{.receives = given_or_new(options.receives, DAT_EVD_DTO_FLAG, length),
                  .requests = given_or_new(options.requests,
                                           DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG, length),
                  .connection = given_or_new(options.connection, DAT_EVD_CONNECTION_FLAG, 8)};
    const DAT_EP_ATTR attributes = endpoint_attributes(options);
    const DAT_RETURN code =
        options.srq == DAT_HANDLE_NULL
            ? dat_ep_create(ia, pz, made.receives.handle, made.requests.handle,
                            made.connection.handle, &attributes, &made.handle)
            : dat_ep_create_with_srq(ia, pz, made.receives.handle, made.requests.handle,
                                     made.connection.handle, options.srq, &attributes,
                                     &made.handle);
    check_returns(DAT_SUCCESS, code, "creating an endpoint", where);
    return made;
}

DAT_SRQ_HANDLE Adapter::srq(DAT_COUNT depth, Where where) const {
    DAT_SRQ_ATTR attributes{.max_recv_dtos = depth, .max_recv_iov = 4, .low_watermark = 0};
    DAT_SRQ_HANDLE made = DAT_HANDLE_NULL;
    check_returns(DAT_SUCCESS, dat_srq_create(ia, pz, &attributes, &made), "dat_srq_create", where);
    return made;
}

}  // namespace dapple::test
