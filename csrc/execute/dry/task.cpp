#include "execute/dry/task.h"

#include <ATen/ExpandUtils.h>

#include <algorithm>

#include "execute/alias.h"
#include "execute/op_call.h"
#include "runtime/findings/journal.h"

namespace foothill::execute::dry {
namespace {

/// Tables of indices are computed up to this size, whatever the threshold.
constexpr std::size_t kLargestTable = std::size_t{256} << 20;
/// From this size on a stand-in is all zeros, which cost the host no memory.
constexpr std::size_t kBlankFrom = std::size_t{64} << 10;

std::size_t bytes_of(const at::TensorBase& tensor) {
  return tensor.numel() * tensor.itemsize();
}

bool is_integral(const at::TensorBase& tensor) {
  return c10::isIntegralType(tensor.scalar_type(), /*includeBool=*/true);
}

bool is_plain_float(const at::TensorBase& tensor) {
  return tensor.is_floating_point() && tensor.itemsize() > 1;
}

bool covers_its_storage(const at::TensorBase& tensor) {
  return tensor.is_non_overlapping_and_dense() && bytes_of(tensor) == tensor.storage().nbytes();
}

at::Tensor as_alias(const at::Tensor& tensor) {
  return tensor.is_cpu() ? tensor : by_address(tensor, c10::kCPU);
}

/// So that no loss scaler skips a step, and no program stops at a NaN.
void keep_finite(const at::Tensor& alias) {
  if (is_plain_float(alias) && !is_large(alias)) {
    const KernelScope scope;
    alias.nan_to_num_(1, 1, -1);
  }
}

}  // namespace

bool is_large(const at::TensorBase& tensor) {
  const std::size_t bytes = bytes_of(tensor);
  return bytes >= runtime::dry::threshold() &&
         (tensor.scalar_type() != at::kLong || bytes > kLargestTable);
}

void fill_with_stand_ins(const at::Tensor& tensor) {
  const bool is_narrow = bytes_of(tensor) < kBlankFrom;
  if (is_narrow && is_plain_float(tensor)) {  // Programs divide by norms and sums.
    const KernelScope scope;
    tensor.fill_(1);
  } else if (tensor.is_non_overlapping_and_dense()) {
    runtime::dry::blank(tensor.mutable_data_ptr(), bytes_of(tensor));
  } else if (is_narrow) {
    const KernelScope scope;
    tensor.zero_();
  }
}

void Task::reads(const at::Tensor& tensor) {
  const void* const block = tensor.storage().data();
  // Now too: before a collective's thread gets to it, the block may have a new owner.
  involves(tensor, runtime::dry::contents_of(block));
  inputs_.push_back(
      {.block = block, .is_wide = !is_integral(tensor) && bytes_of(tensor) >= kBlankFrom});
}

void Task::updates(const at::Tensor& tensor) {
  reads(tensor);
  outputs_.push_back({.alias = as_alias(tensor), .is_overwritten = false});
}

void Task::overwrites(const at::Tensor& tensor) {
  involves(tensor);
  outputs_.push_back({.alias = as_alias(tensor), .is_overwritten = true});
}

void Task::involves(const at::TensorBase& tensor, Contents contents) {
  given_ |= contents;
  bytes_ += bytes_of(tensor);
  if (is_large(tensor)) {
    has_large_ = true;
    has_large_payload_ |= !is_integral(tensor) || bytes_of(tensor) > kLargestTable;
  }
}

void Task::absorb(const Task& other) {
  inputs_.append(other.inputs_);
  outputs_.append(other.outputs_);
  given_ |= other.given_;
  bytes_ += other.bytes_;
  has_large_ |= other.has_large_;
  has_large_payload_ |= other.has_large_payload_;
}

Task::Verdict Task::decide() const {
  Verdict verdict{.computes = !has_large_payload_, .inputs = given_};
  for (const auto& [block, is_wide] : inputs_) {
    const Contents contents = runtime::dry::contents_of(block);
    verdict.inputs |= contents;
    verdict.computes &= !(is_wide && contents.stand_in);
  }
  verdict.computes &= !has_large_ || verdict.inputs.choices;
  return verdict;
}

void Task::finish(Verdict verdict) const {
  for (const auto& [alias, is_overwritten] : outputs_) {
    if (alias.numel() == 0) {
      continue;
    }
    Contents contents{.stand_in = verdict.inputs.stand_in || !verdict.computes,
                      .choices = verdict.inputs.choices && verdict.computes && is_integral(alias)};
    if (!verdict.computes && is_overwritten) {
      fill_with_stand_ins(alias);
    } else if (contents.stand_in && (verdict.computes || bytes_of(alias) < kBlankFrom)) {
      keep_finite(alias);
    }
    const void* const block = alias.storage().data();
    if (!is_overwritten || !covers_its_storage(alias)) {
      contents |= runtime::dry::contents_of(block);
    }
    runtime::dry::set_contents(block, contents);
  }
}

Task::Verdict Task::run(c10::function_ref<void()> work) const {
  Verdict verdict = decide();
  if (verdict.computes && verdict.inputs.stand_in) {
    verdict.computes = runtime::dry::attempt(work);
  } else if (verdict.computes) {
    work();
  }
  finish(verdict);
  return verdict;
}

void copy(const at::Tensor& to, const at::Tensor& from, c10::function_ref<void()> work) {
  TORCH_CHECK(at::is_expandable_to(from.sizes(), to.sizes()), "The size of tensor a ", to.sizes(),
              " must match the size of tensor b ", from.sizes(), ", or b must broadcast to it");
  Task task;
  if (from.is_cpu()) {
    task.involves(from, {.stand_in = runtime::dry::holds_stand_ins(from.storage())});
  } else {
    task.reads(from);
  }
  if (!to.is_cpu()) {
    task.overwrites(to);
    task.run(work);
    return;
  }
  task.involves(to);
  const Task::Verdict verdict = task.run(work);
  if (!verdict.computes) {
    fill_with_stand_ins(to);
  }
  const bool is_stand_in = !verdict.computes || verdict.inputs.stand_in;
  if (is_stand_in || covers_its_storage(to)) {
    runtime::dry::set_holds_stand_ins(to.storage(), is_stand_in);
  }
}

void note_read(const char* op) {
  runtime::journal::note(runtime::journal::Kind::kUncomputed, op,
                         "The host read a value that was not computed.");
}

}  // namespace foothill::execute::dry
