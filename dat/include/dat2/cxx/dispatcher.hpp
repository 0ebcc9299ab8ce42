// Event dispatchers, and the notification objects that wait on several.
//
// Every wait throws errc::interrupted_call if a signal handler runs while its thread sleeps, even
// with SA_RESTART. It has then taken nothing, and can be repeated.
#pragma once

#include <dat2/cxx/adapter.hpp>
#include <dat2/cxx/event.hpp>

namespace dat {

// The events that a dispatcher takes, joined with |.
enum class Streams : unsigned {
    software = DAT_EVD_SOFTWARE_FLAG,
    requests = DAT_EVD_CR_FLAG,
    transfers = DAT_EVD_DTO_FLAG,
    connections = DAT_EVD_CONNECTION_FLAG,
    binds = DAT_EVD_RMR_BIND_FLAG,
};

constexpr Streams operator|(Streams a, Streams b) noexcept {
    return static_cast<Streams>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}

class Cno : public Handle<dat_cno_free> {
public:
    Cno() noexcept = default;
    explicit Cno(const Ia& ia) {
        check(dat_cno_create(ia.get(), DAT_OS_WAIT_PROXY_AGENT{}, &handle_), "dat_cno_create");
    }

    // Creates a CNO whose fd() is readable once it is triggered, for poll or epoll. The CNO owns
    // the descriptor.
    static Cno with_descriptor(const Ia& ia) {
        Cno cno;
        check(dat_cno_fd_create(ia.get(), &cno.fd_, &cno.handle_), "dat_cno_fd_create");
        return cno;
    }
    int fd() const noexcept { return fd_; }

    // Returns a dispatcher that triggered the CNO, or null on timeout. Each dispatcher has its own
    // trigger, which a dequeue raises again while events remain, so take one event or all.
    DAT_EVD_HANDLE wait(Timeout timeout = forever) const {
        DAT_EVD_HANDLE evd = nullptr;
        const DAT_RETURN code = dat_cno_wait(handle_, timeout.microseconds(), &evd);
        const DAT_RETURN type = detail::type_of(code);
        if (type == DAT_QUEUE_EMPTY || type == DAT_TIMEOUT_EXPIRED) return nullptr;
        check(code, "dat_cno_wait");
        return evd;
    }

private:
    DAT_FD fd_ = -1;
};

namespace detail {

// The calls on a dispatcher, over a base that owns or borrows its handle.
template <typename Base>
class Dispatcher : public Base {
public:
    // The raw forms add nothing to the C calls. They return false when there is no event.
    [[nodiscard]] bool poll(DAT_EVENT& raw) const {
        const DAT_RETURN code = dat_evd_dequeue(this->handle_, &raw);
        if (code == DAT_SUCCESS) return true;
        if (type_of(code) != DAT_QUEUE_EMPTY) raise(code, "dat_evd_dequeue");
        return false;
    }
    [[nodiscard]] bool wait(DAT_EVENT& raw, Timeout timeout, DAT_COUNT threshold = 1) const {
        DAT_COUNT more = 0;
        const DAT_RETURN code =
            dat_evd_wait(this->handle_, timeout.microseconds(), threshold, &raw, &more);
        if (code == DAT_SUCCESS) return true;
        if (type_of(code) != DAT_TIMEOUT_EXPIRED) raise(code, "dat_evd_wait");
        return false;
    }

    std::optional<Event> poll() const {
        DAT_EVENT raw;
        if (!poll(raw)) return std::nullopt;
        return decode(raw);
    }
    std::optional<Event> wait_for(Timeout timeout) const {
        DAT_EVENT raw;
        if (!wait(raw, timeout)) return std::nullopt;
        return decode(raw);
    }
    Event wait() const { return decode(next(forever)); }

    // Waits for the next event, which must be a successful T.
    template <typename T>
    T expect(Timeout timeout = forever) const {
        return dat::expect<T>(next(timeout));
    }

    // Queues a SoftwareEvent.
    void post(void* pointer) const {
        DAT_EVENT raw{};
        raw.event_number = DAT_SOFTWARE_EVENT;
        raw.event_data.software_event_data.pointer = pointer;
        check(dat_evd_post_se(this->handle_, &raw), "dat_evd_post_se");
    }

    // Moves the dispatcher to another CNO, or with `{}` to none.
    void set_cno(const Cno& cno) const {
        check(dat_evd_modify_cno(this->handle_, cno.get()), "dat_evd_modify_cno");
    }

private:
    DAT_EVENT next(Timeout timeout) const {
        DAT_EVENT raw;
        if (!wait(raw, timeout)) raise(DAT_TIMEOUT_EXPIRED, "dat_evd_wait");
        return raw;
    }
};

class Borrowed {
public:
    DAT_HANDLE get() const noexcept { return handle_; }

protected:
    DAT_HANDLE handle_ = nullptr;
};

}  // namespace detail

class Evd : public detail::Dispatcher<Handle<dat_evd_free>> {
public:
    Evd() noexcept = default;
    Evd(const Ia& ia, Streams streams, DAT_COUNT queue_length = 64, const Cno& cno = {}) {
        check(dat_evd_create(ia.get(), queue_length, cno.get(), static_cast<DAT_EVD_FLAGS>(streams),
                             &handle_),
              "dat_evd_create");
    }
};

// A dispatcher that something else owns: the IA's async EVD, or the one that Cno::wait names.
class EvdRef : public detail::Dispatcher<detail::Borrowed> {
public:
    explicit EvdRef(DAT_EVD_HANDLE evd) noexcept { handle_ = evd; }
};

}  // namespace dat
