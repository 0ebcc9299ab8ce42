// An owned file descriptor. A forked child closes them all, so that it cannot keep its parent's
// connections and ports alive.
#pragma once

#include <utility>

#include "provider/core/sys/basics.hpp"

namespace dapple {

class Descriptor {
public:
    Descriptor() = default;
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Descriptor& operator=(Descriptor&& other) noexcept {
        if (this != &other) {
            reset();
            number_ = std::exchange(other.number_, -1);
        }
        return *this;
    }
    ~Descriptor() { reset(); }

    // Blocks fork() while it exists, so that no fork falls between a descriptor's creation and its
    // adoption. Guards do not exclude each other, and one that lasts long delays only fork(). Do
    // not open or close a Descriptor under it.
    class ForkGuard : NonCopyable {
    public:
        ForkGuard() noexcept;
        ~ForkGuard();
        // A negative number gives an empty Descriptor and leaves errno alone.
        Descriptor adopt(int number) noexcept;
        // Empties `descriptor` without closing it, for one that another library is about to close.
        void disown(Descriptor& descriptor) noexcept;
    };

    // `create` returns a close-on-exec descriptor, or -1 with errno set.
    template <typename Create>
    static Descriptor open(Create&& create) noexcept {
        ForkGuard no_fork;
        return no_fork.adopt(create());
    }

    int get() const noexcept { return number_; }
    explicit operator bool() const noexcept { return number_ >= 0; }
    void reset() noexcept;

private:
    explicit Descriptor(int number) noexcept : number_(number) {}

    int number_ = -1;
};

// Returns `descriptor`, or throws a Failure that names `action` if it is empty.
Descriptor checked(Descriptor descriptor, const char* action);

// The socket does not block. On failure the result is empty, and errno is set.
Descriptor open_udp_socket(int family) noexcept;

// The three steps of a fork, for the library's pthread_atfork handlers.
namespace descriptors {
// Returns false, with nothing changed, if a ForkGuard has outlasted a short wait. Only one thread
// at a time may call it.
[[nodiscard]] bool try_before_fork() noexcept;
void after_fork_in_parent() noexcept;
void after_fork_in_child() noexcept;
}  // namespace descriptors

}  // namespace dapple
