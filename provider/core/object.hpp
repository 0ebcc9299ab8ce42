// What every DAT handle points to.
#pragma once

#include <dat2/dat_registry.h>
#include <dat2/udat.h>

#include <list>
#include <memory>

#include "dat/common/status.hpp"
#include "provider/core/sys/basics.hpp"
#include "provider/core/sys/relaxed.hpp"

namespace dapple {

class Ia;

struct Handle {
    const DAT_PROVIDER* table;  // the registry calls through a handle's first word
    DAT_HANDLE_TYPE type;
    Relaxed<DAT_UINT64> consumer_context{};
    std::unique_ptr<Interface> extension_state{};  // the extension's data, under the control lock

    DAT_HANDLE handle() noexcept { return this; }
};

// An object that belongs to an IA. It is created, linked to others and destroyed under the control
// lock.
class Object : public Handle, public Interface {
public:
    // Whether control calls on one object of this type run one at a time (see Claim).
    static constexpr bool calls_claim = true;

    // Overwrites the type, so that a program that uses a handle just after freeing it, as dapltest
    // does, gets an error.
    ~Object() override {
        *const_cast<volatile DAT_HANDLE_TYPE*>(&type) = DAT_HANDLE_TYPE_EXTENSION_BASE;
    }

    Ia& ia() const noexcept { return ia_; }
    virtual bool in_use() const noexcept { return users_ != 0; }

protected:
    Object(Ia& ia, DAT_HANDLE_TYPE kind) noexcept;

private:
    friend class Ia;
    template <typename T>
    friend class Use;

    Ia& ia_;
    uint32_t users_ = 0;
    std::list<std::unique_ptr<Object>>::iterator position_;
};

// A pointer that keeps its object from being freed.
template <typename T>
class Use {
public:
    explicit Use(T* object = nullptr) noexcept : object_(object) {
        if (object_ != nullptr) ++object_->users_;
    }
    Use(const Use& other) noexcept : Use(other.object_) {}
    Use& operator=(Use other) noexcept {
        std::swap(object_, other.object_);
        return *this;
    }
    ~Use() {
        if (object_ != nullptr) --object_->users_;
    }

    T* get() const noexcept { return object_; }
    T* operator->() const noexcept { return object_; }
    T& operator*() const noexcept { return *object_; }
    explicit operator bool() const noexcept { return object_ != nullptr; }
    DAT_HANDLE handle() const noexcept { return object_ != nullptr ? object_->handle() : nullptr; }

private:
    T* object_;
};

// The consumer's IA handles are small integers, and no object lies that low.
inline bool is_pointer(DAT_HANDLE handle) noexcept {
    constexpr uintptr_t lowest_address = 0x10000;
    return reinterpret_cast<uintptr_t>(handle) >= lowest_address;
}

// Casts the handle that the registry has just called through. Returns null if it is of another
// type.
template <typename T>
T* called_as(DAT_HANDLE handle) noexcept {
    auto& header = *static_cast<Handle*>(handle);
    return header.type == T::handle_type ? &static_cast<T&>(header) : nullptr;
}

template <typename T>
constexpr DAT_RETURN invalid_handle(DAT_RETURN_SUBTYPE subtype = T::handle_subtype) {
    return error(DAT_INVALID_HANDLE, subtype);
}

// Fails unless `handle` is a T of the IA whose table is `table`.
template <typename T>
T& object_of(const DAT_PROVIDER* table, DAT_HANDLE handle,
             DAT_RETURN_SUBTYPE subtype = T::handle_subtype) {
    require(is_pointer(handle) && static_cast<Handle*>(handle)->table == table,
            invalid_handle<T>(subtype));
    T* const object = called_as<T>(handle);
    require(object != nullptr, invalid_handle<T>(subtype));
    return *object;
}

}  // namespace dapple
