// Interface adapters, their addresses and protection zones.
#pragma once

#include <netdb.h>
#include <netinet/in.h>

#include <dat2/cxx/handle.hpp>

#include <optional>
#include <string_view>

namespace dat {

// The address of an IA. The port is not part of it: a connect names a qualifier.
class Address {
public:
    explicit Address(const sockaddr& address) noexcept {
        std::memcpy(&storage_, &address,
                    address.sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in));
    }

    // Resolves a host name or literal address. IPv4 is preferred, since every provider supports it.
    Address(const char* host) {
        for (const int family : {AF_INET, AF_INET6}) {
            addrinfo hints{};
            hints.ai_family = family;
            addrinfo* found = nullptr;
            if (getaddrinfo(host, nullptr, &hints, &found) != 0) continue;
            *this = Address(*found->ai_addr);
            freeaddrinfo(found);
            return;
        }
        throw std::system_error(return_error(DAT_INVALID_ADDRESS),
                                std::string("cannot resolve ") + (host != nullptr ? host : "null"));
    }
    Address(const std::string& host) : Address(host.c_str()) {}

    const sockaddr& get() const noexcept { return reinterpret_cast<const sockaddr&>(storage_); }

    std::string to_string() const {
        char text[NI_MAXHOST] = "";
        getnameinfo(&get(), sizeof storage_, text, sizeof text, nullptr, 0, NI_NUMERICHOST);
        return text;
    }

private:
    sockaddr_storage storage_{};
};

namespace detail {

inline DAT_RETURN close_ia(DAT_HANDLE ia) { return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); }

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
        if (code != DAT_SUCCESS) throw std::system_error(return_error(code), "opening IA " + name);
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

}  // namespace dat
