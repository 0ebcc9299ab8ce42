// The registry's two locks, kept usable across fork. Order: lifecycle, then state.
#pragma once

#include <mutex>

namespace dapple::registry {

// Held across a provider's init and fini, which may call the registry again.
std::recursive_mutex& lifecycle_lock();

// Guards the registry's tables. Nothing else is called while it is held.
std::mutex& state_lock();

// Returns the process's single T. It is never destroyed, since threads may outlive static
// destructors. Needs the state lock, which also keeps a fork from interrupting its construction.
template <typename T>
T& singleton() {
    static T* const instance = new T();
    return *instance;
}

}  // namespace dapple::registry
