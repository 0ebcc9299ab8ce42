#include "provider/core/sys/port_range.hpp"

#include <cerrno>
#include <charconv>

#include "dat/common/settings.hpp"
#include "dat/common/status.hpp"
#include "provider/core/sys/basics.hpp"

namespace dapple {
namespace {

bool parse_port(std::string_view text, uint16_t& port) noexcept {
    const char* const end = text.data() + text.size();
    const auto [stop, problem] = std::from_chars(text.data(), end, port);
    return problem == std::errc() && stop == end && port >= IPPORT_RESERVED;
}

}  // namespace

PortRange::PortRange() {
    const std::string_view text = settings::read_text(settings::port_range);
    is_set_ = !text.empty();
    if (!is_set_) return;
    const size_t dash = text.find('-');
    if (dash == std::string_view::npos || !parse_port(text.substr(0, dash), first_) ||
        !parse_port(text.substr(dash + 1), last_) || last_ < first_) {
        fail(error(DAT_INVALID_PARAMETER),
             R"(%s is "%s"; write the first and last port, from 1024 to 65535, as in 50000-50999)",
             settings::port_range.name, std::string(text).c_str());
    }
}

std::optional<uint16_t> PortRange::find(const std::function<bool(uint16_t)>& take) const {
    const uint32_t start = random_value<uint32_t>() % size();
    for (uint32_t tried = 0; tried < size(); ++tried) {
        const auto port = static_cast<uint16_t>(first_ + (start + tried) % size());
        if (take(port)) return port;
    }
    return std::nullopt;
}

uint16_t PortRange::fold(DAT_CONN_QUAL qualifier) const noexcept {
    return is_set_ ? static_cast<uint16_t>(first_ + qualifier % size()) : folded_port(qualifier);
}

Address PortRange::bind(int socket, const Address& local) const {
    const auto bind_to = [&](uint16_t port) {
        const Address at = local.with_port(port);
        if (::bind(socket, at.get(), at.size()) == 0) return true;
        if (errno != EADDRINUSE || port == 0) fail_errno("bind a UDP socket");
        return false;
    };
    // With no setting, the kernel chooses.
    if (is_set_ ? find(bind_to).has_value() : bind_to(0)) return Address::local_of(socket);
    fail(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE),
         "every UDP port from %u to %u is in use at %s; widen %s", first_, last_,
         local.numeric().data(), settings::port_range.name);
}

}  // namespace dapple
