// An owning handle for a library object that holds descriptors. A forked child closes those
// descriptors, as it does the provider's own. Otherwise the child would keep its parent's
// connections open after the parent's death.
#pragma once

#include <fcntl.h>

#include <array>
#include <cerrno>

#include "provider/core/sys/basics.hpp"
#include "provider/core/sys/descriptor.hpp"
#include "provider/verbs/handles.hpp"

namespace dapple::verbs {

// Returns an object's descriptors, starting with the one that its events are read from.
inline std::array<int, 2> descriptors_of(const ibv_context& context) noexcept {
    return {context.async_fd, context.cmd_fd};
}
// A completion channel, or a connection manager's event channel, has only the one descriptor.
template <typename EventChannel>
std::array<int, 2> descriptors_of(const EventChannel& channel) noexcept {
    return {channel.fd, -1};
}

template <typename Object, auto close>
class ForkSafeHandle : NonCopyable {
public:
    ForkSafeHandle() = default;
    ~ForkSafeHandle() {
        if (object_ == nullptr) return;
        Descriptor::ForkGuard no_fork;
        for (Descriptor& descriptor : descriptors_) no_fork.disown(descriptor);
        close(object_);
    }

    // Takes ownership of what `create` returns, and makes its event descriptor non-blocking.
    // Returns false, with errno set, if `create` returns null.
    template <typename Create>
    bool open(Create&& create) noexcept {
        Descriptor::ForkGuard no_fork;
        object_ = create();
        if (object_ == nullptr) return false;
        const std::array<int, 2> numbers = descriptors_of(*object_);
        for (size_t i = 0; i < numbers.size(); ++i) descriptors_[i] = no_fork.adopt(numbers[i]);
        fcntl(numbers[0], F_SETFL, fcntl(numbers[0], F_GETFL) | O_NONBLOCK);
        return true;
    }

    Object* get() const noexcept { return object_; }
    explicit operator bool() const noexcept { return object_ != nullptr; }
    int events_descriptor() const noexcept { return descriptors_[0].get(); }

private:
    Object* object_ = nullptr;
    std::array<Descriptor, 2> descriptors_;
};

}  // namespace dapple::verbs
