#include "dat/registry/locks.hpp"

#include <pthread.h>

#include <memory>
#include <type_traits>

namespace dapple::registry {
namespace {

std::recursive_mutex lifecycle;
std::mutex state;
static_assert(std::is_trivially_destructible_v<std::recursive_mutex> &&
              std::is_trivially_destructible_v<std::mutex>);

// A fork does not wait for the lifecycle lock: its holder may need a provider's lock that the
// provider's own fork handler has taken. The child gets a new one instead.
[[gnu::constructor]] void watch_forks() {
    pthread_atfork([] { state.lock(); }, [] { state.unlock(); },
                   [] {
                       state.unlock();
                       std::construct_at(&lifecycle);
                   });
}

}  // namespace

std::recursive_mutex& lifecycle_lock() { return lifecycle; }
std::mutex& state_lock() { return state; }

}  // namespace dapple::registry
