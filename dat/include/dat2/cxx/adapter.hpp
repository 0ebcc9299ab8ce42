// Interface adapters, their addresses and protection zones.
#pragma once

#include <dlfcn.h>
#include <netdb.h>
#include <netinet/in.h>

#include <dat2/cxx/handle.hpp>

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace dat {

// The address of an IA, or the addresses of a host name. The port is not part of it: a connect
// names a qualifier.
class Address {
public:
    explicit Address(const sockaddr& address) noexcept { add(address); }

    // Resolves a host name or a literal, which for IPv6 may be in brackets. IPv4 addresses come
    // first, since every provider supports them.
    Address(const char* host) {
        std::string name = host != nullptr ? host : "";
        if (name.starts_with('[') && name.ends_with(']')) name = name.substr(1, name.size() - 2);
        addrinfo hints{};
        hints.ai_socktype = SOCK_STREAM;
        addrinfo* found = nullptr;
        if (const int error = getaddrinfo(name.c_str(), nullptr, &hints, &found); error != 0) {
            throw std::system_error(return_error(DAT_INVALID_ADDRESS),
                                    "cannot resolve " + name + " (" + gai_strerror(error) + ")");
        }
        for (const int family : {AF_INET, AF_INET6}) {
            for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
                if (each->ai_family == family) add(*each->ai_addr);
            }
        }
        freeaddrinfo(found);
    }
    Address(const std::string& host) : Address(host.c_str()) {}

    // get() and to_string() give the first of all().
    std::span<const sockaddr_storage> all() const noexcept { return {storage_.data(), count_}; }
    const sockaddr& get() const noexcept { return reinterpret_cast<const sockaddr&>(storage_[0]); }

    std::string to_string() const {
        char text[NI_MAXHOST] = "";
        getnameinfo(&get(), sizeof storage_[0], text, sizeof text, nullptr, 0, NI_NUMERICHOST);
        return text;
    }

private:
    void add(const sockaddr& address) noexcept {
        if (count_ == storage_.size()) return;
        std::memcpy(&storage_[count_++], &address,
                    address.sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in));
    }

    std::array<sockaddr_storage, DAPPLE_MAX_CONNECT_ADDRESSES> storage_{};
    std::size_t count_ = 0;
};

namespace detail {

inline DAT_RETURN close_ia(DAT_HANDLE ia) { return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); }

// The function is looked up, since a program that imported it would not load on uDAPL's libdat2.
inline std::string open_failure(const std::string& name) {
    const auto reason = reinterpret_cast<decltype(&dapple_open_failure)>(
        dlsym(RTLD_DEFAULT, "dapple_open_failure"));
    return reason != nullptr ? reason() : "opening IA " + name;
}

inline std::optional<std::string_view> find(const DAT_NAMED_ATTR* list, DAT_COUNT count,
                                            std::string_view name) {
    for (DAT_COUNT i = 0; i < count; ++i) {
        if (list[i].name == name) return list[i].value;
    }
    return std::nullopt;
}

}  // namespace detail

class Ia : public Handle<detail::close_ia> {
public:
    Ia() noexcept = default;
    explicit Ia(std::string name, DAT_COUNT async_queue_length = 8) {
        const DAT_RETURN code = dat_ia_open(name.data(), async_queue_length, &async_evd_, &handle_);
        if (code != DAT_SUCCESS)
            throw std::system_error(return_error(code), detail::open_failure(name));
    }

    // The IA owns this EVD. dat::EvdRef(ia.async_evd()) reads its events.
    DAT_EVD_HANDLE async_evd() const noexcept { return async_evd_; }

    DAT_IA_ATTR attributes() const {
        DAT_IA_ATTR result{};
        check(dat_ia_query(handle_, nullptr, DAT_IA_FIELD_ALL, &result, 0, nullptr),
              "dat_ia_query");
        return result;
    }
    DAT_PROVIDER_ATTR provider_attributes() const {
        DAT_PROVIDER_ATTR result{};
        check(dat_ia_query(handle_, nullptr, 0, nullptr, DAT_PROVIDER_FIELD_ALL, &result),
              "dat_ia_query");
        return result;
    }
    Address address() const { return Address(*attributes().ia_address_ptr); }

    // A named provider attribute, such as DAPPLE_ATTR_TRANSPORT.
    std::optional<std::string_view> attribute(std::string_view name) const {
        const DAT_PROVIDER_ATTR all = provider_attributes();
        return detail::find(all.provider_specific_attr, all.num_provider_specific_attr, name);
    }
    // Whether an attribute such as DAT_IB_ATTR_FETCH_AND_ADD is TRUE.
    bool supports(std::string_view name) const { return attribute(name) == "TRUE"; }

private:
    DAT_EVD_HANDLE async_evd_ = nullptr;
};

class Pz : public Handle<dat_pz_free> {
public:
    Pz() noexcept = default;
    explicit Pz(const Ia& ia) : ia_(ia.get()) {
        check(dat_pz_create(ia_, &handle_), "dat_pz_create");
    }

    DAT_IA_HANDLE ia() const noexcept { return ia_; }

private:
    DAT_IA_HANDLE ia_ = nullptr;
};

// A counter of an IA, endpoint or dispatcher, by name.
template <typename Object>
DAT_UINT64 counter(const Object& object, const char* name) {
    DAT_UINT64 value = 0;
    check(dapple_counter(object.get(), name, &value), "dapple_counter");
    return value;
}

// The strings are static.
struct Counter {
    const char* name;
    const char* help;
    DAT_UINT64 value;
};

// All the counters of an IA, endpoint or dispatcher.
template <typename Object>
std::vector<Counter> counters(const Object& object) {
    std::vector<Counter> all;
    for (Counter next{};; all.push_back(next)) {
        const DAT_RETURN code = dapple_counter_at(object.get(), static_cast<int>(all.size()),
                                                  &next.name, &next.help, &next.value);
        if (detail::type_of(code) == DAT_INVALID_PARAMETER) return all;
        check(code, "dapple_counter_at");
    }
}

}  // namespace dat
