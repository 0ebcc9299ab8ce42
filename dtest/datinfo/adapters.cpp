#include "dtest/datinfo/adapters.hpp"

#include <dat2/dapple.h>
#include <dat2/dat_registry.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <set>

#include "dat/common/settings.hpp"
#include "dat/registry/builtin.hpp"

namespace dapple::datinfo {
namespace {

using registry::version_text;

// uDAPL 2.1.10's providers write their complaints to stdout, which holds the report.
class QuietStdout {
public:
    QuietStdout() : saved_(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) {
        const bool tracing = settings::given(settings::dbg_type).has_value();
        redirect(tracing ? dup(STDERR_FILENO) : open("/dev/null", O_WRONLY | O_CLOEXEC));
    }
    ~QuietStdout() { redirect(saved_); }
    QuietStdout(const QuietStdout&) = delete;
    QuietStdout& operator=(const QuietStdout&) = delete;

private:
    void redirect(int target) const {
        if (target < 0 || saved_ < 0) return;
        std::fflush(stdout);
        dup2(target, STDOUT_FILENO);
        close(target);
    }

    int saved_;
};

// This program has drained the pipe that DAT_OVERRIDE names, so the registry gets a copy.
void replay_pipe(const registry::Source& source) {
    if (source.path.empty() || source.file.error != 0 || source.file.regular) return;
    const std::string& text = source.file.text;
    const int copy = memfd_create("dat.conf", MFD_CLOEXEC);
    if (write(copy, text.data(), text.size()) != static_cast<ssize_t>(text.size())) return;
    setenv(settings::dat_override.name, ("/proc/self/fd/" + std::to_string(copy)).c_str(), 1);
}

std::string address_text(const sockaddr* address) {
    if (address == nullptr) return {};
    const socklen_t size =
        address->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
    std::array<char, NI_MAXHOST> text{};
    getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
    return text.data();
}

std::string name_text(const char* name) { return {name, strnlen(name, DAT_NAME_MAX_LENGTH)}; }

std::vector<Attribute> attributes_of(const DAT_IA_ATTR& ia, const DAT_PROVIDER_ATTR& provider) {
    std::vector<Attribute> list;
    const auto text = [&](const char* name, std::string value) {
        list.push_back({name, std::move(value)});
    };
    const auto number = [&](const char* name, int64_t value) { list.push_back({name, value}); };
    const auto flag = [&](const char* name, bool value) { list.push_back({name, value}); };

    text("vendor_name", name_text(ia.vendor_name));
    text("hardware_version", version_text(ia.hardware_version_major, ia.hardware_version_minor));
    text("firmware_version", version_text(ia.firmware_version_major, ia.firmware_version_minor));
    text("provider_name", name_text(provider.provider_name));
    text("provider_version",
         version_text(provider.provider_version_major, provider.provider_version_minor));
    number("max_eps", ia.max_eps);
    number("max_dto_per_ep", ia.max_dto_per_ep);
    number("max_iov_segments_per_dto", ia.max_iov_segments_per_dto);
    number("max_iov_segments_per_rdma_read", ia.max_iov_segments_per_rdma_read);
    number("max_iov_segments_per_rdma_write", ia.max_iov_segments_per_rdma_write);
    number("max_message_size", ia.max_message_size);
    number("max_rdma_size", ia.max_rdma_size);
    number("max_rdma_read_per_ep_in", ia.max_rdma_read_per_ep_in);
    number("max_rdma_read_per_ep_out", ia.max_rdma_read_per_ep_out);
    number("max_evds", ia.max_evds);
    number("max_evd_qlen", ia.max_evd_qlen);
    number("max_pzs", ia.max_pzs);
    number("max_lmrs", ia.max_lmrs);
    number("max_lmr_block_size", ia.max_lmr_block_size);
    number("max_rmrs", ia.max_rmrs);
    number("max_srqs", ia.max_srqs);
    number("max_ep_per_srq", ia.max_ep_per_srq);
    number("max_recv_per_srq", ia.max_recv_per_srq);
    number("max_private_data_size", provider.max_private_data_size);
    number("optimal_buffer_alignment", provider.optimal_buffer_alignment);
    flag("zb_supported", ia.zb_supported != DAT_FALSE);
    flag("srq_supported", provider.srq_supported != DAT_FALSE);
    flag("srq_watermarks_supported", provider.srq_watermarks_supported != 0);
    flag("extension_supported", ia.extension_supported != DAT_EXTENSION_NONE);
    number("extension_version", ia.extension_version);
    return list;
}

void add_named(std::vector<Attribute>& list, const DAT_NAMED_ATTR* named, DAT_COUNT count) {
    for (DAT_COUNT index = 0; named != nullptr && index < count; ++index) {
        if (named[index].name == nullptr || named[index].value == nullptr) continue;
        list.push_back({named[index].name, std::string(named[index].value)});
    }
}

// The entry does not identify the library that was loaded: uDAPL's libraries have the same names,
// and another may stand in.
std::string provider_path(DAT_IA_HANDLE ia) {
    DAT_HANDLE object = DAT_HANDLE_NULL;
    if (dats_get_ia_handle(ia, &object) != DAT_SUCCESS) return {};
    auto* const function = reinterpret_cast<void*>(DAT_HANDLE_TO_PROVIDER(object)->ia_open_func);
    Dl_info info{};
    return dladdr(function, &info) != 0 ? info.dli_fname : "";
}

void query(DAT_IA_HANDLE ia, Adapter& adapter) {
    adapter.provider = provider_path(ia);
    DAT_IA_ATTR attr{};
    DAT_PROVIDER_ATTR provider{};
    if (dat_ia_query(ia, nullptr, DAT_IA_FIELD_ALL, &attr, DAT_PROVIDER_FIELD_ALL, &provider) !=
        DAT_SUCCESS) {
        return;
    }
    adapter.device = name_text(attr.adapter_name);
    adapter.address = address_text(attr.ia_address_ptr);
    adapter.attributes = attributes_of(attr, provider);
    add_named(adapter.extensions, provider.provider_specific_attr,
              provider.num_provider_specific_attr);
    add_named(adapter.extensions, attr.transport_attr, attr.num_transport_attr);
    add_named(adapter.extensions, attr.vendor_attr, attr.num_vendor_attr);
    adapter.listens_on = adapter.address;
    for (const auto& [name, value] : adapter.extensions) {
        if (name == DAPPLE_ATTR_ADDRESSES) adapter.listens_on = std::get<std::string>(value);
    }
}

bool try_open(Adapter& adapter, const char* fallback) {
    constexpr DAT_COUNT async_qlen = 8;
    const DAT_BOOLEAN thread_safe =
        adapter.entry && adapter.entry->thread_safe ? DAT_TRUE : DAT_FALSE;
    DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    setenv(settings::fallback.name, fallback, 1);
    if (dat_ia_openv(adapter.name.c_str(), async_qlen, &async_evd, &ia, DAT_VERSION_MAJOR,
                     DAT_VERSION_MINOR, thread_safe) != DAT_SUCCESS) {
        return false;
    }
    query(ia, adapter);
    dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
    return true;
}

// The fallback is tried second, so that it does not hide the entry's own fault.
void probe(Adapter& adapter, bool may_fall_back) {
    adapter.opens = try_open(adapter, "none");
    if (adapter.opens) return;
    adapter.reason = dapple_open_failure();
    const std::string preamble = "cannot open \"" + adapter.name + "\": ";
    if (adapter.reason.starts_with(preamble)) adapter.reason.erase(0, preamble.size());
    adapter.opens = adapter.falls_back = may_fall_back && try_open(adapter, "soft");
}

std::vector<Adapter> choose(const registry::Catalogue& catalogue,
                            const std::vector<std::string>& names) {
    std::vector<Adapter> adapters;
    const auto add = [&](const std::string& name, bool thread_safe) {
        Adapter& adapter = adapters.emplace_back();
        adapter.name = name;
        const auto entries = catalogue.candidates({.name = name, .thread_safe = thread_safe});
        if (!entries.empty()) adapter.entry = entries.front();
    };
    for (const std::string& name : names) add(name, false);
    if (!names.empty()) return adapters;

    for (const registry::Entry& entry : catalogue.listed()) add(entry.name, entry.thread_safe);
    for (const registry::Entry& entry : registry::builtin_entries()) {
        const auto same = [&](const Adapter& each) { return each.name == entry.name; };
        if (std::none_of(adapters.begin(), adapters.end(), same)) add(entry.name, false);
    }
    return adapters;
}

bool is_reachable(const ifaddrs& entry) {
    if ((entry.ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP || entry.ifa_addr == nullptr) {
        return false;
    }
    const auto* const v6 = reinterpret_cast<const sockaddr_in6*>(entry.ifa_addr);
    return entry.ifa_addr->sa_family == AF_INET ||
           (entry.ifa_addr->sa_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr));
}

}  // namespace

std::string describe_place(const std::string& device, const std::string& address,
                           const std::string& listens_on) {
    return device + " at " + address +
           (listens_on != address ? ", listening on " + listens_on : "");
}

std::vector<Adapter> probe_interfaces() {
    std::set<std::string> interfaces;
    if (ifaddrs* first = nullptr; getifaddrs(&first) == 0) {
        for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
            if (is_reachable(*entry)) interfaces.insert(entry->ifa_name);
        }
        freeifaddrs(first);
    }
    std::vector<Adapter> adapters;
    for (const std::string& interface : interfaces) {
        Adapter adapter;
        adapter.name = "dapl-soft:" + interface;
        probe(adapter, false);
        if (adapter.opens) adapters.push_back(std::move(adapter));
    }
    return adapters;
}

std::vector<Adapter> probe_adapters(const registry::Catalogue& catalogue,
                                    const std::vector<std::string>& names) {
    const bool may_fall_back = settings::given(settings::fallback) == "soft";
    setenv(settings::dat_dbg_type.name, "0", 0);  // the report says all that the registry would
    replay_pipe(catalogue.source());
    const QuietStdout quiet;
    std::vector<Adapter> adapters = choose(catalogue, names);
    for (Adapter& adapter : adapters) probe(adapter, may_fall_back);
    return adapters;
}

}  // namespace dapple::datinfo
