// Graceful disconnect (guarantee 6): two CloseMachines, driven as a Connection drives its own,
// through every interleaving of posts, frames, signals and the end of the stream.
#include "provider/soft/qp/close_machine.hpp"

#include <array>
#include <set>
#include <vector>

#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

// What travels, one character each.
constexpr char request_frame = 'r';
constexpr char acknowledgement = 'a';
constexpr char closing_signal = 'c';
constexpr char drained_signal = 'd';  // says `closing` too
constexpr char no_signal = '-';

struct Party {
    soft::CloseMachine machine;
    bool will_close = false;
    int to_post = 3;
    int waiting = 0;
    int in_flight = 0;
    int acknowledgements_owed = 0;
    char told = no_signal;
    char heard = no_signal;
    bool ended = false;
    std::string inbox;

    int outstanding() const { return waiting + in_flight; }

    char control() const {
        if (!machine.closing()) return no_signal;
        return machine.drained() ? drained_signal : closing_signal;
    }

    // Tells any two states apart. `heard` stands for what the machine keeps to itself.
    std::string describe() const {
        return text("[state ", machine.state(), " drained ", machine.drained(), " will close ",
                    will_close, " requests ", to_post, waiting, in_flight, " owes ",
                    acknowledgements_owed, " signals ", std::string{told, heard}, " ended ", ended,
                    " inbox ", inbox, "]");
    }
};

using Parties = std::array<Party, 2>;

void take_input(Party& self) {
    const char input = self.inbox.front();
    self.inbox.erase(0, 1);
    if (input == request_frame) {
        ++self.acknowledgements_owed;
    } else if (input == acknowledgement) {
        --self.in_flight;
    } else {
        self.heard = input;
        self.machine.on_peer(true, input == drained_signal);
    }
}

// As Connection::advance_close().
void advance(Party& self, Party& peer, bool link_has_room) {
    if (self.outstanding() == 0) self.machine.on_idle();
    if (link_has_room && self.control() != self.told) peer.inbox += self.told = self.control();
    if (self.told != no_signal) self.machine.on_told();
    self.ended = self.machine.state() == soft::CloseMachine::State::closed;
}

void add_moves(const Parties& now, size_t side, std::vector<Parties>& out) {
    const auto move_if = [&](bool possible, auto&& change) {
        if (!possible) return;
        Parties& next = out.emplace_back(now);
        change(next[side], next[1 - side]);
    };
    const Party& party = now[side];
    if (party.ended) return;
    move_if(party.will_close, [](Party& self, Party&) {
        self.will_close = false;
        self.machine.on_request();
    });
    move_if(party.to_post != 0 && !party.machine.closing(), [](Party& self, Party&) {
        --self.to_post;
        ++self.waiting;
    });
    move_if(party.waiting != 0, [](Party& self, Party& peer) {
        --self.waiting;
        ++self.in_flight;
        peer.inbox += request_frame;
    });
    move_if(party.acknowledgements_owed != 0, [](Party& self, Party& peer) {
        --self.acknowledgements_owed;
        peer.inbox += acknowledgement;
    });
    move_if(!party.inbox.empty(), [](Party& self, Party&) { take_input(self); });
    move_if(party.inbox.empty() && now[1 - side].ended,
            [](Party& self, Party&) { self.ended = true; });
    for (const bool room : {false, true}) {
        move_if(party.machine.closing(),
                [room](Party& self, Party& peer) { advance(self, peer, room); });
    }
}

std::string describe_both(const Parties& parties) {
    return parties[0].describe() + parties[1].describe();
}

// Each move that changes anything uses something up, so a run cannot go on for ever: it is enough
// that none stops short of the end.
void explore_closes(bool both_close) {
    Parties start;
    start[0].will_close = true;
    start[1].will_close = both_close;
    start[1].to_post = 1;
    std::vector<Parties> frontier{start};
    std::set<std::string> seen;
    while (!frontier.empty()) {
        const Parties now = std::move(frontier.back());
        frontier.pop_back();
        const std::string description = describe_both(now);
        const Context context(description);
        if (now[0].ended || now[1].ended)
            CHECK_EQUAL(0, now[0].outstanding() + now[1].outstanding());

        std::vector<Parties> moves;
        add_moves(now, 0, moves);
        add_moves(now, 1, moves);
        bool can_move = false;
        for (Parties& next : moves) {
            std::string next_description = describe_both(next);
            can_move |= next_description != description;
            if (seen.insert(std::move(next_description)).second)
                frontier.push_back(std::move(next));
        }
        CHECK(can_move || (now[0].ended && now[1].ended));
    }
    note(text(seen.size(), " states"));
}

DAPPLE_TEST(one_closer_loses_nothing_and_always_ends) { explore_closes(false); }

DAPPLE_TEST(two_closers_lose_nothing_and_always_end) { explore_closes(true); }

}  // namespace
}  // namespace dapple::test
