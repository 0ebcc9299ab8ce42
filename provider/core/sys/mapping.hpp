// An owned range of address space.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <utility>

namespace dapple {

class Mapping {
public:
    enum class Access { read_only, read_write };

    Mapping() = default;
    Mapping(Mapping&& other) noexcept
        : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
    Mapping& operator=(Mapping&& other) noexcept {
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
        return *this;
    }
    ~Mapping();

    // Zeroed private memory that costs nothing until it is touched. Throws Failure.
    static Mapping anonymous(size_t size);
    // A shared view of a file, which a forked child does not inherit. Empty, with errno set, if
    // it cannot be made.
    static Mapping shared(int file, size_t size, Access access, off_t offset = 0) noexcept;

    std::byte* data() const noexcept { return data_; }
    size_t size() const noexcept { return size_; }
    explicit operator bool() const noexcept { return data_ != nullptr; }

private:
    Mapping(void* data, size_t size) noexcept : data_(static_cast<std::byte*>(data)), size_(size) {}

    std::byte* data_ = nullptr;
    size_t size_ = 0;
};

size_t page_size() noexcept;

constexpr size_t round_up(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace dapple
