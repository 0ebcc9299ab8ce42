// Makes one allocation, mapping or thread fail, by standing in for the functions that provide them.
#pragma once

#include <cstdint>

namespace dapple::test {

enum class Resource { allocation, mapping, thread, descriptor };

// False where the replacement function would displace a sanitizer's own.
bool can_inject(Resource resource);

// Lets `successes` more requests for the resource succeed, and fails the next. Descriptors run out
// for real instead, and stay so until it is lifted. The thread that makes it is spared except
// within exposed(), so that only the library meets the fault.
class Shortage {
public:
    Shortage(Resource resource, int64_t successes);
    Shortage(const Shortage&) = delete;
    Shortage& operator=(const Shortage&) = delete;
    ~Shortage() { lift(); }

    template <typename Call>
    static auto exposed(const Call& call) {
        spare_this_thread(false);
        const auto result = call();
        spare_this_thread(true);
        return result;
    }

    // Whether the library may have met the fault so far.
    bool struck() const;
    void lift() const;

private:
    static void spare_this_thread(bool spared);

    Resource resource_;
    uint64_t descriptor_limit_ = 0;
};

}  // namespace dapple::test
