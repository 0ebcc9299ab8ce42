// Every environment variable that Dapple reads, each declared once.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace dapple::settings {

enum class Kind { number, choice, text };

struct Setting {
    const char* name;
    Kind kind;
    const char* fallback;  // the default, as a user would write it
    uint64_t minimum;      // numbers only
    uint64_t maximum;
    const char* choices;  // choices only: the words allowed, separated by '|'
    const char* help;
};

constexpr Setting number(const char* name, const char* fallback, uint64_t minimum, uint64_t maximum,
                         const char* help) {
    return {name, Kind::number, fallback, minimum, maximum, "", help};
}
constexpr Setting choice(const char* name, const char* fallback, const char* choices,
                         const char* help) {
    return {name, Kind::choice, fallback, 0, 0, choices, help};
}
constexpr Setting text(const char* name, const char* help) {
    return {name, Kind::text, "", 0, 0, "", help};
}

inline constexpr uint64_t day_ms = 86'400'000;

// Settings that uDAPL 2.1.10 has too.
inline constexpr Setting dat_override = text("DAT_OVERRIDE", "the one dat.conf to read");
inline constexpr Setting dat_dbg_type =
    number("DAT_DBG_TYPE", "0x1", 0, UINT32_MAX, "mask of what the registry logs");
inline constexpr Setting dat_dbg_dest =
    number("DAT_DBG_DEST", "1", 0, 0xff, "where the registry logs: 1 stderr, 2 syslog, 3 both");
inline constexpr Setting dbg_type =
    number("DAPL_DBG_TYPE", "0x3", 0, UINT32_MAX, "mask of what providers log");
inline constexpr Setting dbg_dest =
    number("DAPL_DBG_DEST", "1", 0, 0xff, "where providers log: 1 stderr, 2 syslog, 3 both");
inline constexpr Setting arp_timeout_ms = number("DAPL_CM_ARP_TIMEOUT_MS", "4000", 1, day_ms,
                                                 "openib_cma: time for one address resolution");
inline constexpr Setting arp_retry_count = number("DAPL_CM_ARP_RETRY_COUNT", "15", 0, 100'000,
                                                  "openib_cma: retries of address resolution");
inline constexpr Setting route_timeout_ms = number("DAPL_CM_ROUTE_TIMEOUT_MS", "4000", 1, day_ms,
                                                   "openib_cma: time for one route resolution");
inline constexpr Setting route_retry_count = number("DAPL_CM_ROUTE_RETRY_COUNT", "15", 0, 100'000,
                                                    "openib_cma: retries of route resolution");
inline constexpr Setting cm_tos =
    number("DAPL_CM_TOS", "0", 0, 255, "type of service for connections that ask for no QoS");
inline constexpr Setting max_inline =
    number("DAPL_MAX_INLINE", "64", 0, 4096, "RDMA devices: largest send or write posted inline");
inline constexpr Setting wr_max = number(
    "DAPL_WR_MAX", "0", 0, INT32_MAX, "RDMA devices: lowers the deepest queue; 0 is the device's");
inline constexpr Setting ib_mtu =
    number("DAPL_IB_MTU", "0", 0, 4096, "RDMA devices: lowers the MTU; 0 is the port's");
inline constexpr Setting ack_timer =
    number("DAPL_ACK_TIMER", "20", 0, 31, "RDMA devices: a packet is resent after 4.096 us * 2^n");
inline constexpr Setting ack_retry =
    number("DAPL_ACK_RETRY", "7", 0, 7, "RDMA devices: how often a packet is resent");
inline constexpr Setting rnr_timer = number(
    "DAPL_RNR_TIMER", "12", 0, 31, "RDMA devices: code of the pause after a Send finds no receive");
inline constexpr Setting rnr_retry = number(
    "DAPL_RNR_RETRY", "7", 0, 7, "RDMA devices: how often such a Send is resent; 7 is for ever");
inline constexpr Setting ib_sl = number("DAPL_IB_SL", "0", 0, 15, "RDMA devices: service level");
inline constexpr Setting hop_limit =
    number("DAPL_HOP_LIMIT", "255", 0, 255, "RDMA devices: hop limit in the routing header");
inline constexpr Setting tclass =
    number("DAPL_TCLASS", "0", 0, 255, "RDMA devices: traffic class in the routing header");
inline constexpr Setting ib_pkey =
    number("DAPL_IB_PKEY", "0", 0, UINT16_MAX, "scm and ucm: partition key; 0 is the port's first");
inline constexpr Setting global_routing = number(
    "DAPL_GLOBAL_ROUTING", "0", 0, 1, "scm and ucm: 1 adds the routing header on InfiniBand");
inline constexpr Setting scm_netdev =
    text("DAPL_SCM_NETDEV", "scm: the interface whose IPv4 address is the IA's");
inline constexpr Setting ucm_rep_time =
    number("DAPL_UCM_REP_TIME", "800", 1, day_ms, "ucm: milliseconds before a request is resent");
inline constexpr Setting ucm_rtu_time =
    number("DAPL_UCM_RTU_TIME", "800", 1, day_ms, "ucm: milliseconds before a reply is resent");
inline constexpr Setting ucm_retry =
    number("DAPL_UCM_RETRY", "10", 1, 100'000, "ucm: how often a request or reply is sent in all");
inline constexpr Setting ucm_drep_time = number("DAPL_UCM_DREP_TIME", "200", 1, day_ms,
                                                "ucm: milliseconds before a disconnect is resent");
inline constexpr Setting ucm_dreq_retry =
    number("DAPL_UCM_DREQ_RETRY", "7", 0, 100'000, "ucm: how often a disconnect is resent");
inline constexpr Setting ucm_wait_time = number(
    "DAPL_UCM_WAIT_TIME", "60000", 0, day_ms, "ucm: milliseconds for which a last answer is kept");
inline constexpr Setting ucm_qp_size =
    number("DAPL_UCM_QP_SIZE", "500", 1, 1 << 20, "ucm: receives posted for connection messages");

// Settings that only Dapple has.
inline constexpr Setting fallback =
    choice("DAPL_FALLBACK", "none", "none|soft", "provider for a name whose device is missing");
inline constexpr Setting wait_spin_us =
    number("DAPL_WAIT_SPIN_US", "50", 0, 1'000'000, "longest time a wait polls before it sleeps");
inline constexpr Setting close_timeout_ms =
    number("DAPL_CLOSE_TIMEOUT_MS", "10000", 1, day_ms,
           "time a graceful disconnect may make no progress before it flushes");
inline constexpr Setting peer_timeout_ms =
    number("DAPL_PEER_TIMEOUT_MS", "30000", 1000, day_ms,
           "time after which a silent peer across the network counts as dead");
inline constexpr Setting stall_timeout_ms = number(
    "DAPL_STALL_TIMEOUT_MS", "0", 0, day_ms,
    "time a connection's oldest request may make no progress before it breaks; 0 is for ever");
inline constexpr Setting connect_grace_ms = number("DAPL_CONNECT_GRACE_MS", "250", 0, day_ms,
                                                   "time a connect waits for a listener to appear");
inline constexpr Setting handshake_timeout_ms =
    number("DAPL_HANDSHAKE_TIMEOUT_MS", "10000", 1, day_ms,
           "time a listening socket waits for a new peer's connection request");
inline constexpr Setting port_range =
    text("DAPL_PORT_RANGE", "the ports that the library may choose, as in 50000-50999");
inline constexpr Setting tcp_crc = choice("DAPL_TCP_CRC", "auto", "auto|on|off",
                                          "CRC32c over TCP; auto leaves it out within one host");
inline constexpr Setting shm_direct =
    choice("DAPL_SHM_DIRECT", "on", "on|off",
           "whether shared memory may copy straight into or out of a peer");
inline constexpr Setting shm_split_us =
    number("DAPL_SHM_SPLIT_US", "20", 0, 100'000,
           "time a large transfer waits for a polling peer to share its copy; 0 never does");
inline constexpr Setting progress_cpus =
    text("DAPL_PROGRESS_CPUS", "the CPUs for each IA's own threads, as in 3 or 0,4-7");
inline constexpr Setting print_counters = choice(
    "DAPL_PRINT_COUNTERS", "off", "on|off", "log the counters that are not zero when an IA closes");

inline constexpr std::array all = {
    &dat_override,
    &dat_dbg_type,
    &dat_dbg_dest,
    &dbg_type,
    &dbg_dest,
    &arp_timeout_ms,
    &arp_retry_count,
    &route_timeout_ms,
    &route_retry_count,
    &cm_tos,
    &max_inline,
    &wr_max,
    &ib_mtu,
    &ack_timer,
    &ack_retry,
    &rnr_timer,
    &rnr_retry,
    &ib_sl,
    &hop_limit,
    &tclass,
    &ib_pkey,
    &global_routing,
    &scm_netdev,
    &ucm_rep_time,
    &ucm_rtu_time,
    &ucm_retry,
    &ucm_drep_time,
    &ucm_dreq_retry,
    &ucm_wait_time,
    &ucm_qp_size,
    &fallback,
    &wait_spin_us,
    &close_timeout_ms,
    &peer_timeout_ms,
    &stall_timeout_ms,
    &connect_grace_ms,
    &handshake_timeout_ms,
    &port_range,
    &tcp_crc,
    &shm_direct,
    &shm_split_us,
    &progress_cpus,
    &print_counters,
};

// Returns the variable's value if it is set and not empty. A set-uid program sees none.
std::optional<std::string_view> given(const Setting& setting);

// Warns, once in a process, of each of uDAPL 2.1.10's provider settings that is given and that this
// library has never read. An IA therefore reads all of those that it uses while it opens.
void warn_of_unread();

// Returns the reason why `value` is invalid for `setting`, or nothing if it is valid.
std::optional<std::string> why_invalid(const Setting& setting, std::string_view value);

// These return the value in force. An invalid one is logged, and the default is used.
std::string_view read_text(const Setting& setting);
uint64_t read_number(const Setting& setting);

inline std::chrono::milliseconds read_milliseconds(const Setting& setting) {
    return std::chrono::milliseconds(read_number(setting));
}

}  // namespace dapple::settings
