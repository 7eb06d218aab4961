#pragma once

#include "vendor_ops/inference/attend.h"

namespace foothill::vendor_ops {

/// The requests of an op of DeepSeek's sparse attention. These ops get their lengths as tensors,
/// and their keys, which have one head, in the layout BSND, TND or PA_BSND, which is paged.
class SparseRequests {
 public:
  /// Checks what needs no values.
  static void validate(const Arguments& args);

  /// Reads the values of the lengths and of the block table.
  explicit SparseRequests(const Arguments& args);

  const std::vector<Request>& all() const { return requests_; }
  /// A request's rows of a tensor whose first axes are those of the query.
  at::Tensor queries_of(const at::Tensor& tensor, const Request& request) const;
  /// A request's rows of an argument whose first axes are those of the key, as a matrix.
  at::Tensor keys_of(std::string_view name, std::int64_t index) const;
  /// How many of its request's keys a query sees.
  std::int64_t visible_keys(const Request& request, std::int64_t query) const;
  /// What `keys_of` reads, over all requests.
  rules::Selection blocks_of(std::string_view name) const;

 private:
  const Arguments& args_;
  bool has_packed_queries_;
  std::string_view key_layout_;
  BlockTable table_;
  std::vector<Request> requests_;
};

}  // namespace foothill::vendor_ops
