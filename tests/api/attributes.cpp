// What an IA says about itself, and the extension calls that it answers or declines.
#include <cstring>

#include "tests/api/fixtures.hpp"

namespace dapple::test {

DAPPLE_IA_TEST(an_ia_describes_itself) {
    const Adapter adapter;
    CHECK_EQUAL(ia_name(), adapter.provider.provider_name);
    CHECK_EQUAL(2, adapter.provider.dapl_version_major);
    CHECK_EQUAL(0, adapter.provider.dapl_version_minor);
    CHECK(adapter.limits.adapter_name[0] != '\0');
    CHECK_EQUAL(DAT_IB_EXTENSION_VERSION, adapter.limits.extension_version);
    CHECK(adapter.is_soft() || adapter.attribute(DAPPLE_ATTR_TRANSPORT) == "verbs");
    CHECK_EQUAL("TRUE", adapter.attribute("DAT_IB_RDMA_READ"));
    CHECK(std::stoi(adapter.attribute("DAT_IB_TRANSPORT_MTU")) >= 256);
}

DAPPLE_IA_TEST(ia_query_writes_every_field) {
    const Adapter adapter;
    constexpr int poison = 0x5a5a'5a5a;
    DAT_IA_ATTR limits;
    DAT_PROVIDER_ATTR provider;
    std::memset(&limits, poison & 0xff, sizeof limits);
    std::memset(&provider, poison & 0xff, sizeof provider);
    CHECK_OK(dat_ia_query(adapter.ia, nullptr, DAT_IA_FIELD_IA_MAX_EPS, &limits,
                          DAT_PROVIDER_FIELD_PROVIDER_NAME, &provider));
    const auto poisoned_words = [&](const auto& attributes) {
        int words[sizeof attributes / sizeof(int)];
        std::memcpy(words, &attributes, sizeof words);
        return std::count(std::begin(words), std::end(words), poison);
    };
    constexpr int padding_words = 6;
    CHECK_AT_MOST(padding_words, poisoned_words(limits));
    CHECK_AT_MOST(padding_words, poisoned_words(provider));
    CHECK_EQUAL(adapter.limits.max_eps, limits.max_eps);
}

// This does not apply to verbs: a device has limits of its own.
DAPPLE_IA_TEST(the_software_provider_has_the_documented_limits, on_soft) {
    const Adapter adapter;
    CHECK_EQUAL(248, adapter.provider.max_private_data_size);
    CHECK_EQUAL(32, adapter.limits.max_iov_segments_per_dto);
    CHECK_EQUAL(1'048'576, adapter.limits.max_dto_per_ep);
    CHECK_EQUAL(262'144, adapter.limits.max_lmrs);
    CHECK_EQUAL(UINT32_MAX, adapter.limits.max_message_size);
    CHECK_EQUAL(DAT_TRUE, adapter.limits.zb_supported);
    CHECK_EQUAL(DAT_RMR_SCOPE_ANY, adapter.provider.rmr_scope_supported);
    CHECK_EQUAL(6, adapter.operations().size());
}

DAPPLE_IA_TEST(the_advertised_number_of_segments_works) {
    const DAT_IA_ATTR limits = Adapter().limits;
    Pair pair({.depth = 2, .segments = limits.max_iov_segments_per_dto});
    const auto in_pieces = [](const Buffer& whole, DAT_COUNT count) {
        Segments pieces;
        for (size_t i = 0; i < static_cast<size_t>(count); ++i) {
            pieces.triplets.push_back(whole.slot(i, 3).local());
        }
        return pieces;
    };
    const DAT_COUNT most = limits.max_iov_segments_per_dto;
    const Buffer out = pair.a.buffer(3 * static_cast<size_t>(most)).fill(1);
    const Buffer in = pair.b.buffer(out.size);
    pair.server.receive(in_pieces(in, most), 1);
    pair.client.perform({Op::send, in_pieces(out, most)});
    pair.server.receives.expect_completion(1);
    in.expect_pattern(1);

    const DAT_COUNT in_a_read = limits.max_iov_segments_per_rdma_read;
    out.clear();
    pair.client.perform({Op::read, in_pieces(out, in_a_read), in.remote()});
    out.first(3 * static_cast<size_t>(in_a_read)).expect_pattern(1);
}

DAPPLE_IA_TEST(an_extension_post_works_if_and_only_if_advertised) {
    Pair pair;
    const Buffer local = pair.a.buffer(8);
    const Buffer word = pair.b.buffer(8);
    const auto attempt = [&](Op op, uint64_t operand, uint64_t swap, DAT_IB_EXT_TYPE type) {
        const Context context(op);
        const DAT_RETURN code =
            pair.client.try_post({op, local, word.remote(), 1, 0, operand, swap});
        CHECK_RETURNS(pair.a.supports(op) ? DAT_SUCCESS : DAT_MODEL_NOT_SUPPORTED, code);
        if (code != DAT_SUCCESS) return false;
        CHECK_EQUAL(type, extension_data(pair.client.requests.expect_completion(1)).type);
        return true;
    };
    word.set_word(40);
    if (attempt(Op::fetch_add, 2, 0, DAT_IB_FETCH_AND_ADD)) {
        CHECK_EQUAL(40, local.word());
        CHECK_EQUAL(42, word.word());
    }
    if (attempt(Op::compare_swap, 42, 7, DAT_IB_CMP_AND_SWAP)) {
        CHECK_EQUAL(42, local.word());
        CHECK_EQUAL(7, word.word());
    }
    pair.server.receive({}, 2);
    if (attempt(Op::write_immediate, 0x1234, 0, DAT_IB_RDMA_WRITE_IMMED)) {
        const DAT_IB_EXTENSION_EVENT_DATA data =
            extension_data(pair.server.receives.expect_completion(2));
        CHECK_EQUAL(DAT_IB_RDMA_WRITE_IMMED_DATA, data.type);
        CHECK_EQUAL(0x1234, data.val.immed.data);
    }
    pair.client.perform({Op::read, local, word.remote()});
}

DAPPLE_IA_TEST(extension_posts_check_their_arguments, has_atomics) {
    Pair pair;
    DAT_LMR_TRIPLET local = pair.a.buffer(8).local();
    DAT_RMR_TRIPLET remote = pair.b.buffer(8).remote();
    const DAT_EP_HANDLE ep = pair.client.handle;
    const DAT_DTO_COOKIE none{};
    for (DAT_HANDLE wrong : {DAT_HANDLE_NULL, pair.a.ia, pair.a.pz}) {
        CHECK_RETURNS(DAT_INVALID_HANDLE,
                      dat_ib_post_fetch_and_add(wrong, 1, &local, none, &remote, 0));
        CHECK_RETURNS(DAT_INVALID_HANDLE,
                      dat_ib_post_cmp_and_swap(wrong, 0, 1, &local, none, &remote, 0));
        CHECK_RETURNS(DAT_INVALID_HANDLE,
                      dat_ib_post_rdma_write_immed(wrong, 1, &local, none, &remote, 1, 0));
    }
    constexpr DAT_RETURN_TYPE refused = DAT_INVALID_PARAMETER;
    CHECK_RETURNS(refused, dat_ib_post_fetch_and_add(ep, 1, nullptr, none, &remote, 0));
    CHECK_RETURNS(refused, dat_ib_post_cmp_and_swap(ep, 0, 1, &local, none, nullptr, 0));
    CHECK_RETURNS(refused, dat_ib_post_rdma_write_immed(ep, -1, &local, none, &remote, 1, 0));
    CHECK_RETURNS(refused, dat_ib_post_rdma_write_immed(ep, 1, &local, none, nullptr, 1, 0));
    local.segment_length = 4;
    CHECK_RETURNS(DAT_LENGTH_ERROR, dat_ib_post_fetch_and_add(ep, 1, &local, none, &remote, 0));
    expect_message_passes(pair);
}

DAPPLE_IA_TEST(the_longest_region_is_a_named_attribute) {
    const Adapter adapter;
    const uint64_t longest = std::stoull(adapter.attribute(DAPPLE_ATTR_MAX_LMR_SIZE));
    CHECK_EQUAL(std::min<uint64_t>(longest, UINT32_MAX), adapter.limits.max_lmr_block_size);
    if (adapter.is_soft()) CHECK_EQUAL(UINT64_MAX, longest);
}

DAPPLE_IA_TEST(collectives_are_neither_advertised_nor_implemented) {
    const Adapter adapter;
    for (DAT_COUNT i = 0; i < adapter.provider.num_provider_specific_attr; ++i) {
        CHECK(std::strstr(adapter.provider.provider_specific_attr[i].name, "COLL") == nullptr);
    }
    for (int op = DAT_IB_COLLECTIVE_CREATE_MEMBER_OP; op <= DAT_IB_COLLECTIVE_BARRIER_OP; ++op) {
        CHECK_CODE(bare(DAT_NOT_IMPLEMENTED), dat_extension_op(adapter.ia, op));
    }
    CHECK_CODE(bare(DAT_NOT_IMPLEMENTED), dat_extension_op(adapter.ia, 0xfff));
}

DAPPLE_IA_TEST(open_query_gives_the_attributes_of_an_open) {
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    DAT_IA_ATTR limits{};
    DAT_PROVIDER_ATTR provider{};
    const auto open_query = [&](const char* name, DAT_IA_ATTR* first, DAT_PROVIDER_ATTR* second) {
        return dat_ib_open_query(name, &ia, DAT_IA_FIELD_ALL, first, DAT_PROVIDER_FIELD_ALL,
                                 second);
    };
    CHECK_RETURNS(DAT_PROVIDER_NOT_FOUND, open_query("no-such-ia", &limits, &provider));
    CHECK_RETURNS(DAT_INVALID_PARAMETER, open_query(ia_name().c_str(), nullptr, nullptr));
    CHECK_OK(open_query(ia_name().c_str(), &limits, &provider));
    const Adapter adapter;
    CHECK_EQUAL(adapter.limits.max_dto_per_ep, limits.max_dto_per_ep);
    CHECK_EQUAL(adapter.provider.num_provider_specific_attr, provider.num_provider_specific_attr);
    CHECK_EQUAL(adapter.provider.provider_specific_attr[0].value,
                provider.provider_specific_attr[0].value);
    CHECK_OK(dat_ib_close_query(ia));
    CHECK_RETURNS(DAT_INVALID_HANDLE, dat_ib_close_query(ia));
}

}  // namespace dapple::test
