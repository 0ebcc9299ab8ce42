// Local memory regions, and the allocator extension.
#include <sys/mman.h>
#include <unistd.h>

#include "tests/api/fixtures.hpp"

namespace dapple::test {
namespace {

// The arguments of dat_lmr_create, for a test to change one.
struct LmrCall {
    LmrCall(const Adapter& adapter, const Buffer& bytes)
        : ia(adapter.ia),
          region{.for_va = bytes.data},
          length(bytes.size),
          pz(adapter.pz),
          made{.data = bytes.data, .size = bytes.size} {}

    DAT_RETURN run() {
        return dat_lmr_create(ia, type, region, length, pz, privileges, va_type, &made.lmr,
                              &made.lmr_context, &made.rmr_context, &size, &address);
    }

    DAT_IA_HANDLE ia;
    DAT_MEM_TYPE type = DAT_MEM_TYPE_VIRTUAL;
    DAT_REGION_DESCRIPTION region;
    DAT_VLEN length;
    DAT_PZ_HANDLE pz;
    DAT_MEM_PRIV_FLAGS privileges = DAT_MEM_PRIV_ALL_FLAG;
    DAT_VA_TYPE va_type = DAT_VA_TYPE_VA;
    Buffer made;
    DAT_VLEN size = 0;
    DAT_VADDR address = 0;
};

DAT_LMR_PARAM query_lmr(DAT_LMR_HANDLE lmr) {
    DAT_LMR_PARAM found{};
    CHECK_OK(dat_lmr_query(lmr, DAT_LMR_FIELD_ALL, &found));
    return found;
}

void expect_writable(Pair& pair, const Buffer& target) {
    pair.client.perform({Op::write, pair.a.buffer(target.size).fill(9), target.remote()});
    target.await_pattern(9);
}

}  // namespace

DAPPLE_IA_TEST(lmr_query_repeats_what_was_registered) {
    Adapter adapter;
    const Buffer bytes = adapter.buffer(1000).slice(3, 777);
    LmrCall call(adapter, bytes);
    call.privileges = DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
    CHECK_OK(call.run());
    CHECK_EQUAL(777, call.size);
    CHECK_EQUAL(bytes.local().virtual_address, call.address);

    const DAT_LMR_PARAM found = query_lmr(call.made.lmr);
    CHECK_EQUAL(DAT_MEM_TYPE_VIRTUAL, found.mem_type);
    CHECK(found.region_desc.for_va == bytes.data);
    CHECK_EQUAL(777, found.length);
    CHECK_EQUAL(adapter.pz, found.pz_handle);
    CHECK_EQUAL(DAT_MEM_PRIV_LOCAL_WRITE_FLAG, found.mem_priv);
    CHECK_EQUAL(DAT_VA_TYPE_VA, found.va_type);
    CHECK_EQUAL(call.made.lmr_context, found.lmr_context);
    CHECK_EQUAL(call.made.rmr_context, found.rmr_context);
    CHECK_EQUAL(call.size, found.registered_size);
    CHECK_EQUAL(call.address, found.registered_address);
    CHECK_OK(dat_lmr_free(call.made.lmr));
}

DAPPLE_IA_TEST(lmr_create_checks_its_arguments) {
    Adapter adapter;
    const Adapter other;
    const LmrCall good(adapter, adapter.buffer(64));
    const auto with = [&](auto member, auto value) {
        LmrCall call = good;
        call.*member = value;
        return call.run();
    };
    CHECK_CODE(bad_argument(2), with(&LmrCall::type, static_cast<DAT_MEM_TYPE>(7)));
    CHECK_CODE(bad_argument(3), with(&LmrCall::region, DAT_REGION_DESCRIPTION{}));
    CHECK_RETURNS(DAT_LENGTH_ERROR, with(&LmrCall::length, DAT_VLEN{0}));
    CHECK_CODE(bad_argument(4), with(&LmrCall::length, DAT_VLEN{UINT64_MAX}));
    for (DAT_HANDLE wrong : {DAT_HANDLE_NULL, adapter.async.handle, adapter.ia, other.pz}) {
        CHECK_CODE(error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_PZ), with(&LmrCall::pz, wrong));
    }
    CHECK_CODE(bad_argument(6),
               with(&LmrCall::privileges, static_cast<DAT_MEM_PRIV_FLAGS>(0x1000)));
    CHECK_CODE(bad_argument(7), with(&LmrCall::va_type, static_cast<DAT_VA_TYPE>(2)));
    CHECK_CODE(bad_argument(8), dat_lmr_create(good.ia, good.type, good.region, good.length,
                                               good.pz, good.privileges, good.va_type, nullptr,
                                               nullptr, nullptr, nullptr, nullptr));
}

DAPPLE_IA_TEST(memory_must_be_mapped_with_the_rights_asked) {
    Adapter adapter;
    const auto page = static_cast<size_t>(getpagesize());
    const Buffer bytes = adapter.buffer(page);
    CHECK_OK(dat_lmr_free(bytes.lmr));
    LmrCall call(adapter, bytes);
    call.length = page + 1;  // into the inaccessible page
    CHECK_RETURNS(DAT_INVALID_PARAMETER, call.run());

    CHECK_EQUAL(0, mprotect(bytes.data, page, PROT_READ));
    call.length = page;
    CHECK_RETURNS(DAT_INVALID_PARAMETER, call.run());
    call.privileges = static_cast<DAT_MEM_PRIV_FLAGS>(DAT_MEM_PRIV_READ_FLAG);
    CHECK_OK(call.run());
}

DAPPLE_IA_TEST(an_lmr_made_from_another_has_its_memory_and_outlives_it) {
    Pair pair;
    CHECK(pair.b.provider.lmr_mem_types_supported & DAT_MEM_TYPE_LMR);
    const Buffer original =
        pair.b.register_memory(pair.b.buffer(500), DAT_MEM_PRIV_LOCAL_READ_FLAG, make_pz(pair.b));
    LmrCall call(pair.b, original);
    call.type = DAT_MEM_TYPE_LMR;
    call.length = 0;  // ignored
    for (DAT_HANDLE wrong : {DAT_HANDLE_NULL, pair.b.pz}) {
        call.region.for_lmr_handle = wrong;
        CHECK_RETURNS(DAT_INVALID_HANDLE, call.run());
    }
    call.region.for_lmr_handle = original.lmr;
    CHECK_OK(call.run());
    CHECK_EQUAL(500, call.size);
    CHECK_EQUAL(original.local().virtual_address, call.address);
    CHECK_EQUAL(DAT_MEM_TYPE_LMR, query_lmr(call.made.lmr).mem_type);

    CHECK_OK(dat_lmr_free(original.lmr));
    expect_writable(pair, call.made);
}

DAPPLE_IA_TEST(shared_virtual_memory_is_registered_in_place) {
    Pair pair;
    CHECK(pair.b.provider.lmr_mem_types_supported & DAT_MEM_TYPE_SHARED_VIRTUAL);
    void* shared = mmap(nullptr, kib, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
    char name[DAT_LMR_COOKIE_SIZE] = "a segment";
    LmrCall call(pair.b, {.data = static_cast<uint8_t*>(shared), .size = kib});
    call.type = DAT_MEM_TYPE_SHARED_VIRTUAL;
    call.region.for_shared_memory = {shared, &name};
    CHECK_OK(call.run());
    CHECK_EQUAL(DAT_MEM_TYPE_SHARED_VIRTUAL, query_lmr(call.made.lmr).mem_type);
    expect_writable(pair, call.made);
}

DAPPLE_IA_TEST(a_zero_based_lmr_is_addressed_by_offset_where_advertised) {
    Pair pair;
    // On a device it must start on a page boundary.
    const Buffer bytes = pair.b.buffer(300).slice(pair.b.is_soft() ? 8 : 0, 256);
    LmrCall call(pair.b, bytes);
    call.va_type = DAT_VA_TYPE_ZB;
    if (pair.b.limits.zb_supported == DAT_FALSE) {
        return CHECK_RETURNS(DAT_MODEL_NOT_SUPPORTED, call.run());
    }
    CHECK_OK(call.run());
    CHECK_EQUAL(DAT_VA_TYPE_ZB, query_lmr(call.made.lmr).va_type);

    const Buffer source = pair.a.buffer(64).fill(3);
    pair.client.perform({Op::write, source, {0, 64, call.made.rmr_context}});
    bytes.first(64).await_pattern(3);

    DAT_LMR_TRIPLET into{192, 64, call.made.lmr_context};
    CHECK_OK(dat_ep_post_recv(pair.server.handle, 1, &into, cookie(1), {}));
    pair.client.perform({Op::send, source});
    pair.server.receives.expect_completion(1);
    bytes.slice(192, 64).expect_pattern(3);
    bytes.slice(64, 128).expect_clear();

    expect_access_refused(pair, {Op::write, source, {193, 64, call.made.rmr_context}});
}

DAPPLE_IA_TEST(a_freed_lmr_is_out_of_reach) {
    Pair pair;
    const Buffer target = pair.b.buffer(64);
    CHECK_OK(dat_lmr_free(target.lmr));
    expect_access_refused(pair, {Op::write, pair.a.buffer(64).fill(1), target.remote()});
    target.expect_clear();
}

DAPPLE_IA_TEST(memory_needs_no_synchronising) {
    Adapter adapter;
    CHECK_EQUAL(DAT_FALSE, adapter.provider.lmr_sync_req);
    const Buffer bytes = adapter.buffer(64).fill(1);
    const DAT_LMR_TRIPLET range = bytes.local();
    const DAT_LMR_TRIPLET too_long{range.virtual_address, 65, range.lmr_context};
    for (const auto sync : {dat_lmr_sync_rdma_read, dat_lmr_sync_rdma_write}) {
        CHECK_OK(sync(adapter.ia, &range, 1));
        CHECK_OK(sync(adapter.ia, nullptr, 0));
        CHECK_CODE(bad_argument(2), sync(adapter.ia, nullptr, 1));
        CHECK_CODE(bad_argument(2), sync(adapter.ia, &too_long, 1));
    }
    bytes.expect_pattern(1);
}

DAPPLE_IA_TEST(allocated_memory_is_not_released_while_registered) {
    Pair pair;
    void* start = nullptr;
    CHECK_OK(dapple_allocate(pair.b.ia, 10'000, &start));
    CHECK_EQUAL(0, reinterpret_cast<uintptr_t>(start) % static_cast<size_t>(getpagesize()));
    const Buffer whole{.data = static_cast<uint8_t*>(start), .size = 10'000};
    whole.expect_clear();
    const Buffer part = pair.b.register_memory(whole.slice(5000, 100), DAT_MEM_PRIV_ALL_FLAG);
    expect_writable(pair, part);

    CHECK_RETURNS(DAT_INVALID_STATE, dapple_release(pair.b.ia, start));
    CHECK_OK(dat_lmr_free(part.lmr));
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dapple_release(pair.b.ia, part.data));
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dapple_release(pair.a.ia, start));
    CHECK_OK(dapple_release(pair.b.ia, start));
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dapple_release(pair.b.ia, start));
}

DAPPLE_IA_TEST(the_allocator_checks_its_arguments) {
    const Adapter adapter;
    void* start = nullptr;
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dapple_allocate(adapter.ia, 0, &start));
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dapple_allocate(adapter.ia, 1, nullptr));
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, dapple_allocate(adapter.ia, UINT64_MAX, &start));
    for (DAT_HANDLE wrong : {DAT_HANDLE_NULL, adapter.pz}) {
        CHECK_RETURNS(DAT_INVALID_HANDLE, dapple_allocate(wrong, 1, &start));
        CHECK_RETURNS(DAT_INVALID_HANDLE, dapple_release(wrong, start));
    }
}

}  // namespace dapple::test
