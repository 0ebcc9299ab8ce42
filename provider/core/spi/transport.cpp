#include "provider/core/spi/transport.hpp"

namespace dapple {

std::shared_ptr<std::byte> Transport::allocate(size_t size) {
    const auto mapping = std::make_shared<Mapping>(Mapping::anonymous(size));
    return {mapping, mapping->data()};
}

}  // namespace dapple
