// One entry of a multimap, for as long as this object lives.
#pragma once

#include "provider/core/sys/basics.hpp"

namespace dapple {

template <typename Index>
class IndexEntry : NonCopyable {
public:
    using Key = typename Index::key_type;
    using Value = typename Index::mapped_type;

    IndexEntry(Index& index, Key key, Value value) : index_(index), key_(key), value_(value) {
        index.emplace(key, value);
    }
    ~IndexEntry() {
        auto entry = index_.equal_range(key_).first;
        while (entry->second != value_) ++entry;
        index_.erase(entry);
    }

private:
    Index& index_;
    Key key_;
    Value value_;
};

}  // namespace dapple
