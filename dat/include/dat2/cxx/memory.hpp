// Registered memory, and the segments that posts name in it.
#pragma once

#include <dat2/cxx/adapter.hpp>

#include <cstdint>
#include <memory>

namespace dat {

using Local = DAT_LMR_TRIPLET;
using Remote = DAT_RMR_TRIPLET;

// Rights to a region, joined with |. Each remote right brings the local ones that it needs.
enum class Access : unsigned {
    read_only = DAT_MEM_PRIV_LOCAL_READ_FLAG,
    local = read_only | DAT_MEM_PRIV_LOCAL_WRITE_FLAG,
    remote_read = read_only | DAT_MEM_PRIV_REMOTE_READ_FLAG,
    remote_write = local | DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
    remote_atomic = local | DAT_IB_MEM_PRIV_REMOTE_ATOMIC,
    all = remote_read | remote_write | remote_atomic,
};

constexpr Access operator|(Access a, Access b) noexcept {
    return static_cast<Access>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}

// Part of a segment, local or remote. Throws errc::length_error if it does not lie inside.
// A slice is no bound: it keeps the key, which opens the whole region. To limit a peer, bind an
// Rmr.
template <typename Segment>
Segment slice(Segment whole, std::size_t offset, std::size_t length) {
    if (offset > whole.segment_length || length > whole.segment_length - offset) {
        detail::raise(DAT_LENGTH_ERROR, "dat::slice");
    }
    whole.virtual_address += offset;
    whole.segment_length = static_cast<DAT_SEG_LENGTH>(length);
    return whole;
}

// A registered memory region. The caller still owns the memory, which must outlive this object.
// Destroying it also unbinds any Rmr that is still bound to it.
class Lmr : public Handle<dat_lmr_free> {
public:
    Lmr() noexcept = default;

    // `memory` is a contiguous range or one plain object.
    template <typename T>
    requires std::is_lvalue_reference_v<T> || std::ranges::borrowed_range<T> Lmr(
        const Pz& pz, T&& memory, Access access = Access::local)
        : bytes_(bytes_of(memory)) {
        DAT_REGION_DESCRIPTION region{};
        region.for_va = const_cast<std::byte*>(bytes_.data());
        DAT_VLEN registered_size = 0;
        DAT_VADDR registered_address = 0;
        check(dat_lmr_create(pz.ia(), DAT_MEM_TYPE_VIRTUAL, region, bytes_.size(), pz.get(),
                             static_cast<DAT_MEM_PRIV_FLAGS>(access), DAT_VA_TYPE_VA, &handle_,
                             &local_key_, &remote_key_, &registered_size, &registered_address),
              "dat_lmr_create");
    }

    // These name the whole region, or a range or object within it, for this side's posts.
    Local local() const { return local(bytes_); }
    template <typename T>
    Local local(const T& part) const {
        return segment<Local>(bytes_of(part), local_key_);
    }

    // These name the same memory for the peer's posts.
    Remote remote() const { return remote(bytes_); }
    template <typename T>
    Remote remote(const T& part) const {
        return segment<Remote>(bytes_of(part), remote_key_);
    }

private:
    template <typename Segment>
    Segment segment(std::span<const std::byte> part, DAT_UINT32 key) const {
        const auto address = reinterpret_cast<std::uintptr_t>(part.data());
        const auto offset = address - reinterpret_cast<std::uintptr_t>(bytes_.data());
        if (offset > bytes_.size() || part.size() > bytes_.size() - offset ||
            part.size() > std::numeric_limits<DAT_SEG_LENGTH>::max()) {
            detail::raise(DAT_LENGTH_ERROR, "a segment must lie in its region and be under 4 GiB");
        }
        return {address, static_cast<DAT_SEG_LENGTH>(part.size()), key};
    }

    std::span<const std::byte> bytes_;
    DAT_LMR_CONTEXT local_key_ = 0;
    DAT_RMR_CONTEXT remote_key_ = 0;
};

// A memory window on part of a region, bound by Ep::bind.
class Rmr : public Handle<dat_rmr_free> {
public:
    Rmr() noexcept = default;
    // Every endpoint of `pz` can reach this window.
    explicit Rmr(const Pz& pz) { check(dat_rmr_create(pz.get(), &handle_), "dat_rmr_create"); }

    // Creates a window that only the endpoint which last bound it can reach.
    static Rmr for_endpoint(const Pz& pz) {
        Rmr window;
        check(dat_rmr_create_for_ep(pz.get(), &window.handle_), "dat_rmr_create_for_ep");
        return window;
    }
};

// Memory from dapple_allocate, which peers on this host can map. Register it like any other memory.
class Allocation {
public:
    Allocation() noexcept = default;
    Allocation(const Ia& ia, std::size_t size) : size_(size) {
        void* memory = nullptr;
        check(dapple_allocate(ia.get(), size, &memory), "dapple_allocate");
        memory_ = {static_cast<std::byte*>(memory), Release{ia.get()}};
    }

    std::span<std::byte> bytes() const noexcept { return {memory_.get(), memory_ ? size_ : 0}; }

private:
    struct Release {
        DAT_IA_HANDLE ia;
        void operator()(std::byte* memory) const noexcept {
            if (detail::type_of(dapple_release(ia, memory)) == DAT_INVALID_STATE) {
                dapple_abandon_memory(ia, memory);
            }
        }
    };

    std::unique_ptr<std::byte, Release> memory_;
    std::size_t size_ = 0;
};

}  // namespace dat
