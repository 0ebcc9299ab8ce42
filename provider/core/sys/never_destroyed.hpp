// A global that is never destroyed, since library threads may outlive static destructors. Whoever
// fills it empties it, so that nothing leaks when the library is unloaded.
#pragma once

namespace dapple {

template <typename T>
class NeverDestroyed {
public:
    NeverDestroyed() noexcept : value_() {}
    ~NeverDestroyed() {}  // NOLINT(modernize-use-equals-default): the default would be deleted
    NeverDestroyed(const NeverDestroyed&) = delete;
    NeverDestroyed& operator=(const NeverDestroyed&) = delete;

    T& operator*() noexcept { return value_; }
    T* operator->() noexcept { return &value_; }

private:
    union {
        T value_;
    };
};

}  // namespace dapple
