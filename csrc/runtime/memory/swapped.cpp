// Source: Ascend/pytorch, torch_npu/csrc/core/npu/NPUSwappedMemoryAllocator.cpp.

#include "runtime/memory/swapped.h"

#include <c10/core/CPUAllocator.h>

#include <memory>

#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/races/tracker.h"

namespace foothill::runtime {
namespace {

struct Block {
  c10::DataPtr host;
  std::size_t bytes;
};

/// A card waits for its work before it frees such a block, so nothing races with the next owner.
void free_block(void* context) {
  const std::unique_ptr<Block> block(static_cast<Block*>(context));
  races::unmapped(block->host.get(), block->bytes);
}

class SwappedAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    require_emulator("swapped memory");
    auto block = std::make_unique<Block>(
        Block{.host = c10::GetDefaultCPUAllocator()->allocate(bytes), .bytes = bytes});
    void* data = block->host.get();
    return {data, block.release(), free_block, c10::Device(kNpu, current_device())};
  }

  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

c10::Allocator& swapped_allocator() {
  static auto& swapped = immortal<SwappedAllocator>();
  return swapped;
}

}  // namespace foothill::runtime
