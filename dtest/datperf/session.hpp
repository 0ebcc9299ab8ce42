// One side's DAT objects: an endpoint connected to the peer, and the memory that both use.
#pragma once

#include <dat2/dat.hpp>

#include <cstdlib>
#include <vector>

#include "dtest/datperf/plan.hpp"

namespace dapple::tools::perf {

enum class Role { client, server };

// Registered memory of the chosen kind, and the peer's counterpart of it.
class Buffer {
public:
    Buffer(const dat::Ia& ia, const dat::Pz& pz, Memory kind, std::size_t size);

    void exchange_keys(const Channel& channel);

    std::span<std::byte> bytes(std::size_t size, std::size_t offset = 0) const {
        return bytes_.subspan(offset, size);
    }
    dat::Local local(std::size_t size, std::size_t offset = 0) const {
        return region_.local(bytes(size, offset));
    }
    dat::Remote remote(std::size_t size, std::size_t offset = 0) const {
        return dat::slice(remote_, offset, size);
    }

    std::uint64_t& word(std::size_t index = 0) const {
        return reinterpret_cast<std::uint64_t*>(bytes_.data())[index];
    }
    dat::Local local_word(std::size_t index) const { return region_.local(word(index)); }
    dat::Remote remote_word(std::size_t index) const {
        return dat::slice(remote_, index * sizeof(std::uint64_t), sizeof(std::uint64_t));
    }

private:
    std::unique_ptr<void, decltype(&std::free)> from_malloc_{nullptr, std::free};
    dat::Allocation from_allocator_;
    std::span<std::byte> bytes_;
    dat::Lmr region_;
    dat::Remote remote_{};
};

class Session {
public:
    Session(const dat::Ia& adapter, const Channel& side_channel, Role side, const Setup& agreed);

    // Adds the setup's idle connections, each with one receive posted on `transfers`.
    void connect_idle();
    // Both sides call it, each with as many endpoints, whose connection events go to `connections`.
    void connect(std::span<const dat::Ep> endpoints, const dat::Evd& connections) const;

    // A stream's target keeps this many windows of receives posted.
    static constexpr std::uint64_t windows_ahead = 4;
    // Receives kept posted for a ping-pong, or for the credit messages that pace a stream.
    static constexpr std::uint64_t receives_ahead = 32;

    const dat::Ia& ia;
    const Channel& channel;
    const Role role;
    const Setup setup;
    const dat::Pz pz;
    const dat::Evd transfers;
    Buffer source;
    Buffer destination;
    Buffer flag;  // tells a passive target that a run is over, and holds a rendezvous's Sends

private:
    void connect_one(const dat::Ep& endpoint) const;

    const dat::Evd requests_;
    const dat::Evd connections_;
    dat::Psp listener_;
    std::optional<dat::Address> server_;
    DAT_CONN_QUAL qualifier_ = 0;
    std::vector<dat::Ep> idle_;

public:
    const dat::Ep ep;  // last, so that it is freed before what it uses
};

}  // namespace dapple::tools::perf
