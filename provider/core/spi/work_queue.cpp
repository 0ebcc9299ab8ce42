#include "provider/core/spi/work_queue.hpp"

#include <cinttypes>

namespace dapple {

void WorkQueue::fail(Cookie& cookie, DAT_DTO_COMPLETION_STATUS status, EventQueue* held) noexcept {
    cookie.status = static_cast<uint8_t>(status);
    cookie.notifies = true;
    cookie.length = 0;
    name_subject(cookie);
    (status == DAT_DTO_ERR_FLUSHED ? flushed_ : failed_) += 1;
    trace(cookie);
    deliver(cookie, held);
}

uint64_t WorkQueue::finished() const noexcept {
    uint64_t total = flushed_ + failed_;
    for (const Totals& totals : completed_) total += totals.operations;
    return total;
}

void WorkQueue::add_to(WorkTotals& sum) const noexcept {
    for (size_t i = 0; i < completed_.size(); ++i) {
        sum.completed[i].operations += completed_[i].operations;
        sum.completed[i].bytes += completed_[i].bytes;
    }
    sum.suppressed += suppressed_;
    sum.flushed += flushed_;
    sum.failed += failed_;
}

void WorkQueue::trace(const Cookie& cookie) const noexcept {
    const auto status = static_cast<DAT_DTO_COMPLETION_STATUS>(cookie.status);
    const bool as_error = status != DAT_DTO_SUCCESS && !log::enabled(log::Topic::completion);
    log::trace(as_error ? log::Topic::completion_error : log::Topic::completion,
               "completion ep=%p opcode=%s status=%s length=%" PRIu32 " cookie=0x%" PRIx64,
               endpoint_, name_of(cookie.opcode), name_of(status), cookie.length,
               cookie.context.as_64);
}

}  // namespace dapple
