// Annotates the data-path calls for ThreadSanitizer; guarded() does so for the control calls. The
// wrappers replace the table's entries, so a program without TSan never runs an instruction of
// them.
#include "dat/common/tsan.hpp"
#include "provider/core/calls/entry.hpp"

namespace dapple {
namespace {

// Only an event orders its taker after other threads, so races with a thread that only posts, or
// whose polls find nothing, are still reported.
enum class Role : uint8_t { posts, takes_event };

template <auto slot, Role role>
struct Annotated;

template <typename... Arguments, DAT_RETURN (*DAT_PROVIDER::*slot)(Arguments...), Role role>
struct Annotated<slot, role> {
    static void install(DAT_PROVIDER& table) noexcept { plain = std::exchange(table.*slot, call); }

    static DAT_RETURN call(Arguments... arguments) {
        if (role == Role::posts) tsan::release();
        const tsan::Hidden hidden;
        const DAT_RETURN code = plain.load()(arguments...);
        const DAT_RETURN type = DAT_GET_TYPE(code);
        const bool found_nothing = type == DAT_QUEUE_EMPTY || type == DAT_TIMEOUT_EXPIRED;
        if (role == Role::takes_event && !found_nothing) tsan::acquire();
        return code;
    }

    // All the tables of one library have the same function in a slot.
    static inline std::atomic<DAT_RETURN (*)(Arguments...)> plain;
};

template <Role role, auto... slots>
void annotate(DAT_PROVIDER& table) noexcept {
    (Annotated<slots, role>::install(table), ...);
}

}  // namespace

void annotate_data_calls(DAT_PROVIDER& table) noexcept {
    if (!tsan::needs_annotations()) return;
    using Table = DAT_PROVIDER;
    annotate<Role::posts, &Table::ep_post_send_func, &Table::ep_post_send_with_invalidate_func,
             &Table::ep_post_recv_func, &Table::ep_post_rdma_read_func,
             &Table::ep_post_rdma_read_to_rmr_func, &Table::ep_post_rdma_write_func,
             &Table::srq_post_recv_func, &Table::handle_extendedop_func>(table);
    annotate<Role::takes_event, &Table::evd_dequeue_func, &Table::evd_wait_func,
             &Table::cno_wait_func, &Table::cno_trigger_func>(table);
}

}  // namespace dapple
