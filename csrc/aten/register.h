#pragma once

#include <torch/library.h>

namespace foothill::aten {

/// A library that stays registered for the life of the process. "_" is every namespace.
torch::Library& permanent_library(const char* ns, c10::DispatchKey key);

// Each adds its kernels to the library of aten's npu kernels.
void register_metadata_ops(torch::Library& library);
void register_copies(torch::Library& library);
void register_dropout(torch::Library& library);
void register_pooling(torch::Library& library);
void register_packed_sequences(torch::Library& library);
void register_indexing(torch::Library& library);
void register_dtype_overrides(torch::Library& library);
void register_half_foreach(torch::Library& library);
void register_rnn_cells(torch::Library& library);
void register_sync_batch_norm(torch::Library& library);
void register_wider_dtypes(torch::Library& library);
void register_scaled_matmul(torch::Library& library);
void register_padding(torch::Library& library);
void register_attention(torch::Library& library);
void register_unsupported_layouts(torch::Library& library);
void register_frequent_ops(torch::Library& library);

void register_sparse_ops();
void register_autocast();

}  // namespace foothill::aten
