// The memory that an IA has handed out. Under the control lock.
#pragma once

#include <map>
#include <memory>

#include "provider/core/spi/transport.hpp"

namespace dapple {

class Allocations {
public:
    std::byte* allocate(Transport& transport, uint64_t size);
    // Refused while a hold on it exists.
    void release(const std::byte* start);
    // A hold on the allocation that `address` lies in; null if there is none.
    std::shared_ptr<std::byte> hold(const std::byte* address) const noexcept;
    void clear() noexcept { blocks_.clear(); }

private:
    struct Block {
        std::shared_ptr<std::byte> memory;
        size_t size;
    };
    std::map<const std::byte*, Block> blocks_;
};

}  // namespace dapple
