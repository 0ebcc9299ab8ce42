// What every wrapper shares: ownership of a C handle, timeouts and private data.
#pragma once

#include <dat2/cxx/error.hpp>

#include <chrono>
#include <cstddef>
#include <cstring>
#include <limits>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>

namespace dat {

template <DAT_RETURN (*free_handle)(DAT_HANDLE)>
class Handle {
public:
    Handle() noexcept = default;
    Handle(Handle&& other) noexcept : handle_(other.release()) {}
    Handle& operator=(Handle&& other) noexcept {
        dispose(std::exchange(handle_, other.release()));
        return *this;
    }
    ~Handle() { dispose(handle_); }

    DAT_HANDLE get() const noexcept { return handle_; }
    explicit operator bool() const noexcept { return handle_ != nullptr; }
    [[nodiscard]] DAT_HANDLE release() noexcept { return std::exchange(handle_, nullptr); }

    // Frees the object now. Unlike the destructor it reports a failure, and then keeps the object.
    void close() {
        if (handle_ != nullptr) check(free_handle(handle_), "freeing a DAT object");
        handle_ = nullptr;
    }

protected:
    DAT_HANDLE handle_ = nullptr;

private:
    // A destructor cannot report that the object is still in use, so it has the provider free it.
    static void dispose(DAT_HANDLE handle) noexcept {
        if (handle == nullptr) return;
        if (detail::type_of(free_handle(handle)) == DAT_INVALID_STATE) dapple_abandon(handle);
    }
};

// Any std::chrono duration, rounded up to microseconds. The default is to wait forever. DAT counts
// in 32 bits: a longer duration is cut to the maximum, about 71 minutes.
class Timeout {
public:
    constexpr Timeout() noexcept = default;
    template <typename Rep, typename Period>
    constexpr Timeout(std::chrono::duration<Rep, Period> duration) noexcept {
        constexpr DAT_TIMEOUT longest = DAT_TIMEOUT_INFINITE - 1;
        const double exact = std::chrono::duration<double, std::micro>(duration).count();
        if (exact >= longest) {
            microseconds_ = longest;
        } else {
            microseconds_ = exact > 0 ? static_cast<DAT_TIMEOUT>(exact) : 0;
            if (microseconds_ < exact) ++microseconds_;
        }
    }

    constexpr DAT_TIMEOUT microseconds() const noexcept { return microseconds_; }

private:
    DAT_TIMEOUT microseconds_ = DAT_TIMEOUT_INFINITE;
};

inline constexpr Timeout forever;

// The bytes of a contiguous range (an array, vector, span or string), or else of one plain object.
template <typename T>
auto bytes_of(T&& value) noexcept {
    if constexpr (std::ranges::contiguous_range<T>) {
        static_assert(std::is_trivially_copyable_v<std::ranges::range_value_t<T>>,
                      "only plain data can travel as bytes");
        return std::as_bytes(std::span(std::ranges::data(value), std::ranges::size(value)));
    } else {
        static_assert(std::is_trivially_copyable_v<std::remove_cvref_t<T>>,
                      "only plain data can travel as bytes");
        static_assert(
            !std::is_pointer_v<std::remove_cvref_t<T>>,
            "a pointer has no length: pass std::span(pointer, count), or the object itself");
        return std::as_bytes(std::span(&value, 1));
    }
}

// A view of the bytes that travel with a connect, accept or reject. A transport may pad them.
class PrivateData {
public:
    PrivateData() noexcept = default;
    template <typename T>
    PrivateData(const T& value) noexcept : bytes_(bytes_of(value)) {}
    PrivateData(const void* data, DAT_COUNT size) noexcept
        : bytes_(static_cast<const std::byte*>(data), data != nullptr && size > 0 ? size : 0) {}

    std::span<const std::byte> bytes() const noexcept { return bytes_; }

    // A copy of the leading bytes. Throws errc::length_error if the peer sent too few.
    template <typename T>
    T as() const {
        static_assert(std::is_trivially_copyable_v<T>);
        if (bytes_.size() < sizeof(T)) detail::raise(DAT_LENGTH_ERROR, "reading private data");
        T value;
        std::memcpy(&value, bytes_.data(), sizeof(T));
        return value;
    }

    // The size and pointer, in the form that the C calls take.
    DAT_PVOID pointer() const noexcept { return const_cast<std::byte*>(bytes_.data()); }
    DAT_COUNT count() const noexcept {
        constexpr std::size_t most = std::numeric_limits<DAT_COUNT>::max();
        return static_cast<DAT_COUNT>(bytes_.size() < most ? bytes_.size() : most);
    }

private:
    std::span<const std::byte> bytes_;
};

}  // namespace dat
