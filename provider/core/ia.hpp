// An open interface adapter: a transport, its thread, and the owner of every other object.
#pragma once

#include <array>
#include <list>
#include <string>
#include <unordered_map>

#include "provider/core/abandoned.hpp"
#include "provider/core/claim.hpp"
#include "provider/core/memory/allocations.hpp"
#include "provider/core/object.hpp"
#include "provider/core/spi/provider.hpp"
#include "provider/core/sys/control_wait.hpp"
#include "provider/core/sys/sleeper.hpp"

namespace dapple {

class Evd;
class Lmr;
class Rmr;

// One dat.conf entry that the registry has asked this library to serve.
struct Registration {
    DAT_PROVIDER table;
    DAT_PROVIDER_INFO info;
    std::string parameters;
    const ProviderSpec& spec;
};

class Ia final : public Handle, public TransportOwner {
public:
    static constexpr auto handle_type = DAT_HANDLE_TYPE_IA;
    static constexpr auto handle_subtype = DAT_INVALID_HANDLE_IA;
    static constexpr bool calls_claim = false;
    static constexpr size_t object_types = DAT_HANDLE_TYPE_EXTENSION_BASE;
    using Objects = std::list<std::unique_ptr<Object>>;

    struct Settings {
        Clock::duration wait_spin;
        Clock::duration close_timeout;
        Clock::duration peer_timeout;
        Clock::duration stall_timeout;  // zero for none
        uint8_t type_of_service;
        bool print_counters;
    };

    // On entry `async_evd` is null to create an async EVD, or names one to share. On return it
    // names the one in use.
    static Ia& open(const Registration& registration, DAT_COUNT async_length,
                    DAT_EVD_HANDLE& async_evd);
    // Deletes the IA on success. The caller must hold no lock.
    void close(DAT_CLOSE_FLAGS flags);
    ~Ia();

    Ia& ia() noexcept { return *this; }
    // The handle that the consumer knows this IA by.
    DAT_IA_HANDLE consumer_handle() noexcept;
    const std::string& name() const noexcept { return name_; }
    Transport& transport() const noexcept { return *transport_; }
    const Capabilities& capabilities() const noexcept { return *capabilities_; }
    DAT_IA_ADDRESS_PTR address() noexcept { return address_.get(); }
    const Extension& extension() const noexcept { return extension_; }
    Service* service() const noexcept { return service_.get(); }
    const Settings& settings() const noexcept { return settings_; }
    WakePool& wake_pool() noexcept { return wake_pool_; }

    void query(DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR* adapter, DAT_PROVIDER_ATTR* provider);
    void report(DAT_EVENT_NUMBER event, DAT_HANDLE subject, DAT_COUNT reason) noexcept override;
    // Called in a forked child, to make every call on this IA and its objects fail.
    void disown() noexcept;

    // -- The rest needs the control lock.

    template <typename T>
    T& object(DAT_HANDLE handle, DAT_RETURN_SUBTYPE subtype = T::handle_subtype) const {
        return object_of<T>(table, handle, subtype);
    }
    template <typename T>
    T* optional_object(DAT_HANDLE handle, DAT_RETURN_SUBTYPE subtype = T::handle_subtype) const {
        return handle != nullptr ? &object<T>(handle, subtype) : nullptr;
    }

    // Fails if the IA has as many objects of this type as the transport allows.
    void check_room(DAT_HANDLE_TYPE kind) const;
    template <typename T, typename... Arguments>
    T& create(Arguments&&... arguments) {
        check_room(T::handle_type);
        Objects place(1);
        place.front() = std::make_unique<T>(*this, std::forward<Arguments>(arguments)...);
        return static_cast<T&>(adopt(place));
    }
    void destroy(Object& object) noexcept;
    const Objects& objects(DAT_HANDLE_TYPE kind) const noexcept { return objects_[kind]; }
    // created() and freed() leave out the IA's own async EVD.
    uint64_t created(DAT_HANDLE_TYPE kind) const noexcept {
        return created_[kind] - (kind == DAT_HANDLE_TYPE_EVD && own_async_evd_ != nullptr ? 1 : 0);
    }
    uint64_t freed(DAT_HANDLE_TYPE kind) const noexcept {
        return created_[kind] - objects_[kind].size();
    }

    // Keeps a pool until the last event that lives in it has been dequeued.
    void retire(std::list<CookiePool>& pool) noexcept;

    Counters<AdapterCounter> counters;
    WorkTotals retired_work;  // of the endpoints that have been freed
    Allocations allocations;
    Abandoned abandoned;
    std::unordered_multimap<DAT_LMR_CONTEXT, Lmr*> lmrs_by_local_key;
    // Finds the LMR or RMR that dat_ep_post_rdma_read_to_rmr writes to.
    std::unordered_multimap<DAT_RMR_CONTEXT, Object*> memory_by_remote_key;

private:
    friend class Claim;
    friend class OpenAdapters;

    explicit Ia(const Registration& registration);
    Object& adopt(Objects& place) noexcept;
    void describe();
    void abort_connections() noexcept;
    bool has_consumer_objects() const noexcept;
    Evd* async_evd() noexcept;
    void set_async_evd(Evd* evd) noexcept;

    DAT_PROVIDER table_;  // the IA's own copy, which disown() overwrites
    const std::string name_;
    const DAT_PROVIDER_INFO info_;
    const Extension& extension_;
    const Settings settings_;
    WakePool wake_pool_;
    std::unique_ptr<Transport> transport_;
    const Capabilities* capabilities_ = nullptr;
    std::unique_ptr<Service> service_;      // or null
    std::unique_ptr<Interface> inspector_;  // or null
    Address address_;

    std::array<Objects, object_types> objects_;
    std::array<uint64_t, object_types> created_{};
    std::list<CookiePool> retired_pools_;
    Claim* claims_ = nullptr;

    SpinLock async_lock_{LockRank::async_evd};
    Evd* async_evd_ = nullptr;
    Evd* own_async_evd_ = nullptr;

    DAT_IA_ATTR adapter_attributes_{};
    NamedValues named_values_;
    std::vector<DAT_NAMED_ATTR> named_attributes_;
};

}  // namespace dapple
