// An open IA with a protection zone. It owns whatever is made on it: its destructor closes the IA
// abruptly and only then frees the buffers, so a test need not clean up.
#pragma once

#include <sys/socket.h>

#include "tests/support/endpoint.hpp"
#include "tests/support/test.hpp"

namespace dapple::test {

constexpr int all_privileges = int{DAT_MEM_PRIV_ALL_FLAG} | DAT_IB_MEM_PRIV_REMOTE_ATOMIC;

enum class Memory {
    ordinary,
    allocator,  // from dapple_allocate
};

void print(Text& out, Memory memory);

struct EndpointOptions {
    DAT_COUNT depth = 64;  // of each queue
    DAT_COUNT segments = 4;
    DAT_COUNT evd_length = 0;  // 0 for the depth
    DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
    // Each of these EVDs is created for the endpoint unless it is given.
    Evd receives = {};
    Evd requests = {};
    Evd connection = {};
};

// Options for another endpoint that uses the same EVDs as `with`.
inline EndpointOptions sharing_evds(const Endpoint& with, DAT_COUNT depth = 1) {
    return {.depth = depth,
            .receives = with.receives,
            .requests = with.requests,
            .connection = with.connection};
}

sockaddr_storage copy_of(const sockaddr& address);

class Adapter {
public:
    explicit Adapter(const std::string& name = ia_name(), Where where = {});
    Adapter(const Adapter&) = delete;
    Adapter& operator=(const Adapter&) = delete;
    ~Adapter();

    void close(Where where = {});

    // A named provider attribute, or empty.
    std::string attribute(std::string_view name) const;
    bool is_soft() const { return attribute(DAPPLE_ATTR_TRANSPORT) == "soft"; }
    bool is_soft_roce() const { return std::string_view(limits.adapter_name).starts_with("rxe"); }
    bool supports(Op op) const;
    bool supports(DAT_RMR_SCOPE scope) const;
    // The operations that the IA supports.
    std::vector<Op> operations() const;

    sockaddr_storage address() const;

    // The buffer is zeroed, registered and page-aligned. An inaccessible page follows ordinary
    // memory.
    Buffer buffer(size_t size, Memory memory = Memory::ordinary, Where where = {});
    // Registers the same bytes again, in `zone` if one is given.
    Buffer register_memory(const Buffer& bytes, int privileges = all_privileges,
                           DAT_PZ_HANDLE zone = DAT_HANDLE_NULL, Where where = {}) const;

    Evd evd(int flags, DAT_COUNT length = 64, Where where = {}) const;
    DAT_EP_ATTR endpoint_attributes(const EndpointOptions& options = {}) const;
    Endpoint endpoint(EndpointOptions options = {}, Where where = {}) const;
    DAT_SRQ_HANDLE srq(DAT_COUNT depth, Where where = {}) const;

    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
    Evd async;
    DAT_IA_ATTR limits{};
    DAT_PROVIDER_ATTR provider{};

private:
    uint8_t* map(size_t size, Where where);

    std::vector<std::pair<void*, size_t>> mappings_;
};

}  // namespace dapple::test
