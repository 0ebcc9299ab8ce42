#include "provider/verbs/quirks.hpp"

namespace dapple::verbs {
namespace {

constexpr uint32_t soft_roce_vendor = 0xffffff;

struct Driver {
    uint32_t vendor;
    Quirks quirks;
};

// The first two rows were seen on the devices. The others come from the drivers' sources.
constexpr Driver drivers[] = {
    // rxe
    {soft_roce_vendor, {.posts_by_system_call = true, .retries_for_ever = true}},
    // siw
    {0x626d74,
     {.posts_by_system_call = true,
      .silent_after_close = true,
      .bad_mmap_offset = true,
      .ignores_iova = true}},
    // mlx4 and mlx5
    {0x0002c9, {.scatters_at_poll = true, .single_threaded_variable = "MLX5_SINGLE_THREADED"}},
    // bnxt_re
    {0x0014e4,
     {.fatal_event_at_flush = true,
      .resize_harms_cq = true,
      .single_threaded_variable = "BNXT_SINGLE_THREADED"}},
    // hfi1 and qib
    {0x001175, {.posts_by_system_call = true, .ignores_iova = true}},
};

}  // namespace

Quirks quirks_of(uint32_t vendor, bool is_roce) noexcept {
    // Older kernels give Soft-RoCE no vendor at all.
    if (vendor == 0 && is_roce) vendor = soft_roce_vendor;
    for (const Driver& driver : drivers) {
        if (driver.vendor == vendor) return driver.quirks;
    }
    return {};
}

}  // namespace dapple::verbs
