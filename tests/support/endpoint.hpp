// Thin views of an EVD and an endpoint, whose calls fail the test when they do not succeed.
#pragma once

#include <optional>

#include "tests/support/buffer.hpp"

namespace dapple::test {

struct Evd {
    DAT_EVD_HANDLE handle = DAT_HANDLE_NULL;
    bool polled = false;  // whether next() spins on dat_evd_dequeue or sleeps in dat_evd_wait

    Evd polling() const { return {handle, true}; }

    std::optional<DAT_EVENT> try_dequeue(Where where = {}) const;
    DAT_EVENT next(Where where = {}) const;

    DAT_EVENT expect(int event_number, Where where = {}) const;
    // A plain or extension completion.
    DAT_EVENT expect_completion(uint64_t cookie, DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS,
                                Where where = {}) const;
    // A completion of any status, which is returned.
    DAT_DTO_COMPLETION_STATUS next_status(uint64_t cookie, Where where = {}) const;
    // DISCONNECTED or BROKEN.
    DAT_EVENT expect_end(Where where = {}) const;
    void expect_empty(Where where = {}) const;
};

enum class Op { send, write, write_immediate, read, fetch_add, compare_swap };

void print(Text& out, Op op);

struct Request {
    Op op = Op::send;
    Segments local = {};
    DAT_RMR_TRIPLET remote = {};
    uint64_t cookie = 0;
    int flags = DAT_COMPLETION_DEFAULT_FLAG;
    uint64_t operand = 0;  // the immediate data, the addend, or the value to compare with
    uint64_t swap = 0;
};

struct Endpoint {
    DAT_EP_HANDLE handle = DAT_HANDLE_NULL;
    Evd receives;
    Evd requests;
    Evd connection;

    Endpoint polling() const {
        return {handle, receives.polling(), requests.polling(), connection.polling()};
    }

    DAT_RETURN try_post(Request request) const;
    DAT_RETURN try_receive(Segments into, uint64_t cookie = 0) const;

    void post(Request request, Where where = {}) const;
    void receive(Segments into, uint64_t cookie = 0, Where where = {}) const;
    void send(Segments from, uint64_t cookie = 0, int flags = 0, Where where = {}) const;
    void write(Segments from, const Buffer& to, uint64_t cookie = 0, int flags = 0,
               Where where = {}) const;
    void read(Segments into, const Buffer& from, uint64_t cookie = 0, int flags = 0,
              Where where = {}) const;
    // Posts, and waits for success.
    DAT_EVENT perform(Request request, Where where = {}) const;

    void disconnect(DAT_CLOSE_FLAGS flags, Where where = {}) const;
    DAT_EP_STATE state(Where where = {}) const;
    // "shm", "tcp" or "verbs" once connected, else empty.
    std::string link(Where where = {}) const;
};

// A counter of an IA, endpoint or EVD.
uint64_t counter(DAT_HANDLE object, const char* name, Where where = {});

}  // namespace dapple::test
