// The memory that an IA has allocated for its consumer. Every method needs the control lock.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "provider/core/spi/transport.hpp"

namespace dapple {

class Allocations {
public:
    std::byte* allocate(Transport& transport, uint64_t size);
    // Fails while a reference from hold() exists.
    void release(const std::byte* start);
    // Has release_abandoned() release the allocation once no such reference exists.
    void abandon(const std::byte* start);
    void release_abandoned() noexcept;
    // Returns a reference to the allocation that contains `address`, or null if there is none.
    std::shared_ptr<std::byte> hold(const std::byte* address) const noexcept;
    void clear() noexcept {
        abandoned_.clear();
        blocks_.clear();
    }

private:
    struct Block {
        std::shared_ptr<std::byte> memory;
        size_t size;
    };
    std::map<const std::byte*, Block> blocks_;
    std::set<const std::byte*> abandoned_;
};

}  // namespace dapple
