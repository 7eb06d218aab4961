#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>
#include <c10/util/SmallVector.h>

#include <cstddef>

#include "runtime/dry/contents.h"
#include "runtime/dry/mode.h"

namespace foothill::execute::dry {

using runtime::dry::Contents;

/// Whether a dry run leaves out the work on this tensor. int64 tensors hold ids, positions and
/// indices, which a program's logic depends on, so they count as small up to a much higher limit.
bool is_large(const at::TensorBase& tensor);

/// Gives the tensor, which is on the host or an alias, the values that stand for uncomputed ones.
void fill_with_stand_ins(const at::Tensor& tensor);

/// The tensors of one task in a dry run. It decides whether the task is computed, and settles what
/// its outputs hold. See Note [The dry run]. It knows device tensors and their aliases by address.
class Task {
 public:
  struct Verdict {
    bool computes = true;
    /// What the inputs hold.
    Contents inputs;
  };

  void reads(const at::Tensor& tensor);
  /// It reads and writes the tensor, or writes a part that is not known.
  void updates(const at::Tensor& tensor);
  /// It writes each element, whatever was there.
  void overwrites(const at::Tensor& tensor);
  /// Counts the size of a tensor that is not on the device: the host's, or a result to come.
  void involves(const at::TensorBase& tensor, Contents contents = {});

  /// Adds the tensors of another task.
  void absorb(const Task& other);

  /// Call it when the task's turn has come.
  Verdict decide() const;
  /// Call it after the work, or in its place.
  void finish(Verdict verdict) const;
  /// Both, with the work in between. Work that fails on stand-ins counts as left out.
  Verdict run(c10::function_ref<void()> work) const;

  bool has_large() const { return has_large_; }
  /// The sizes of its tensors, added up.
  std::size_t bytes() const { return bytes_; }

 private:
  struct Output {
    at::Tensor alias;
    bool is_overwritten;
  };
  struct Input {
    const void* block;
    /// Whether it has so many floats that computing on stand-ins would only cost time.
    bool is_wide;
  };

  c10::SmallVector<Input, 4> inputs_;
  c10::SmallVector<Output, 2> outputs_;
  Contents given_;
  std::size_t bytes_ = 0;
  bool has_large_ = false;
  /// Whether a large tensor is anything but a table of integers or bools, such as a routing map.
  bool has_large_payload_ = false;
};

/// Makes a copy in a dry run, with `work` unless it is left out. Either side may be the host.
void copy(const at::Tensor& to, const at::Tensor& from, c10::function_ref<void()> work);

/// Tells the report that the program's current line has read a stand-in.
void note_read(const char* op);

}  // namespace foothill::execute::dry
