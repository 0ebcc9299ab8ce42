// The objects that a consumer has given up while they were in use (dapple_abandon).
#pragma once

#include <vector>

#include "provider/core/object.hpp"

namespace dapple {

// Every method needs the control lock.
class Abandoned {
public:
    void add(Object& object);
    void remove(Object& object) noexcept { std::erase(objects_, &object); }
    // Frees those that nothing uses any more. It may release the control lock.
    void free_unused(Ia& ia) noexcept;

private:
    std::vector<Object*> objects_;
};

DAT_RETURN abandon(DAT_HANDLE handle);

}  // namespace dapple
