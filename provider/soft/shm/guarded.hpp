// Stores to a peer's mapped memory that cannot happen once their grant is withdrawn and this thread
// has been descheduled (guarantee 11).
//
// Each store is a restartable sequence (rseq(2)) that first checks the grant. If the kernel
// preempts, stops or freezes the thread within one, it resumes at the check. So the peer need not
// wait for a suspended process to finish its access.
#pragma once

#include <atomic>
#include <cstddef>

#include "provider/soft/memory/copy.hpp"

namespace dapple::soft::shm {

// Whether this process has restartable sequences. They need x86-64 and glibc 2.35 or later. Without
// them the check is still made, but a suspended thread may be past it.
extern const bool has_restartable_sequences;
// Where a thread names its current sequence, relative to its thread pointer.
extern const ptrdiff_t current_sequence_offset;

#if defined(__x86_64__)
// Runs `body`, which must be safe to run again unless its last instruction has been, or jumps to
// the label `withdrawn`. The four bytes before the abort handler are glibc's signature.
#define DAPPLE_RESTARTABLE(body)                 \
    ".pushsection __rseq_cs, \"aw?\"\n"          \
    ".balign 32\n"                               \
    "3: .long 0, 0; .quad 1f, 2f - 1f, 4f\n"     \
    ".popsection\n"                              \
    "0: leaq 3b(%%rip), %%r11\n"                 \
    "movq %%r11, %%fs:(%[current])\n"            \
    "1: cmpq %[tag], (%[published])\n"           \
    "jne %l[withdrawn]\n" body                   \
    "2:\n"                                       \
    ".pushsection __rseq_failure, \"ax?\"\n"     \
    ".byte 0x0f, 0xb9, 0x3d; .long 0x53053053\n" \
    "4: jmp 0b\n"                                \
    ".popsection\n"
#define DAPPLE_GUARD_OPERANDS \
    [current] "r"(current_sequence_offset), [published] "r"(published), [tag] "r"(tag)
#endif

// Each operation returns false, perhaps with part of its work done, if the grant is withdrawn.
struct Guard {
    const std::atomic<uint64_t>* published;
    uint64_t tag;

    template <typename Word>
    bool store(Word* to, Word word) const noexcept {
#if defined(__x86_64__)
        asm goto(DAPPLE_RESTARTABLE("mov %[word], (%[to])\n")
                 :
                 : DAPPLE_GUARD_OPERANDS, [to] "r"(to), [word] "q"(word)
                 : "memory", "cc", "r11"
                 : withdrawn);
        return true;
    withdrawn:
        return false;
#else
        if (*published != tag) return false;
        __atomic_store_n(to, word, __ATOMIC_RELEASE);
        return true;
#endif
    }

    // `last` says that these bytes end their transfer, of `total` bytes.
    bool copy(std::byte* to, const std::byte* from, size_t size, bool last,
              size_t total) const noexcept {
        if (size != tail_size || reinterpret_cast<uintptr_t>(to) % tail_size != 0) [[unlikely]] {
            return copy_any(*this, to, from, size, last, total);
        }
        uint64_t word = 0;
        std::memcpy(&word, from, sizeof word);
        return store(reinterpret_cast<uint64_t*>(to), word);
    }

    bool apply_atomic(const Frame& request, std::byte* target, uint64_t& old) const noexcept {
#if defined(__x86_64__)
        uint64_t value = request.operand;
        if (request.type == FrameType::fetch_add) {
            asm volatile goto(DAPPLE_RESTARTABLE("lock xaddq %[value], (%[to])\n")
                              : [value] "+&r"(value)
                              : DAPPLE_GUARD_OPERANDS, [to] "r"(target)
                              : "memory", "cc", "r11"
                              : withdrawn);
        } else {
            asm volatile goto(DAPPLE_RESTARTABLE("lock cmpxchgq %[swap], (%[to])\n")
                              : "+&a"(value)
                              : DAPPLE_GUARD_OPERANDS, [to] "r"(target), [swap] "r"(request.swap)
                              : "memory", "cc", "r11"
                              : withdrawn);
        }
        old = value;
        return true;
    withdrawn:
        return false;
#else
        if (*published != tag) return false;
        old = soft::apply_atomic(request, target);
        return true;
#endif
    }

private:
    static bool copy_any(Guard guard, std::byte* to, const std::byte* from, size_t size, bool last,
                         size_t total) noexcept;
    bool copy_body(std::byte* to, const std::byte* from, size_t size, size_t total) const noexcept;
    bool move_string(std::byte* to, const std::byte* from, size_t size) const noexcept;
    bool move_avx2_step(std::byte* to, const std::byte* from) const noexcept;
};

}  // namespace dapple::soft::shm
