// The accepted sockets, of all an IA's listeners, that have yet to state their request.
//
// Each costs bounded memory and time, and nothing that one does or leaves undone holds up the
// others.
#pragma once

#include <list>

#include "provider/core/spi/transport.hpp"

namespace dapple {

// Reads the request on a socket that a listener has just accepted.
class RequestReader : public Interface {
public:
    enum class State : uint8_t { incomplete, stray, complete };

    virtual int descriptor() const noexcept = 0;
    // Reads what has arrived, which may be nothing.
    virtual State read() = 0;
    // Hands the request to its listener's handler, after a read() that returned `complete`.
    virtual void deliver() = 0;
};

class PendingHandshakes : NonCopyable {
public:
    PendingHandshakes(TransportOwner& owner, Clock::duration time_limit)
        : owner_(owner), time_limit_(time_limit) {}

    void add(std::unique_ptr<RequestReader> reader, const Listener& listener);
    // Returns false if there is none.
    bool evict_oldest() noexcept;
    void evict_those_for(const Listener& listener) noexcept;

private:
    struct Entry {
        Entry(PendingHandshakes& all, std::unique_ptr<RequestReader> its_reader,
              const Listener& its_listener);

        std::unique_ptr<RequestReader> reader;
        const Listener& listener;
        Watch watch;
        Timer deadline;
        std::list<Entry>::iterator position;
    };

    void read(Entry& entry) noexcept;
    void evict(Entry& entry) noexcept;

    TransportOwner& owner_;
    Clock::duration time_limit_;
    std::list<Entry> entries_;
};

}  // namespace dapple
