#pragma once

#include <cstdint>

#include "distributed/request.h"

/// Checks each call's arguments, and plans it as reductions or as transfers between pairs of ranks.
/// Splits count rows. Without any, all ranks get the same share.
namespace foothill::distributed::collectives {

using c10d::ReduceOp;
using Splits = c10::IntArrayRef;

void all_reduce(Request& request, const at::Tensor& tensor, const ReduceOp& op);
void all_reduce_coalesced(Request& request, at::TensorList tensors, const ReduceOp& op);
void reduce(Request& request, const at::Tensor& tensor, const ReduceOp& op, std::int64_t root);

void reduce_scatter(Request& request, const at::Tensor& output, at::TensorList inputs,
                    const ReduceOp& op);
void reduce_scatter_tensor(Request& request, const at::Tensor& output, const at::Tensor& input,
                           Splits splits, const ReduceOp& op);
void reduce_scatter_coalesced(Request& request, at::TensorList outputs, at::TensorList inputs,
                              const ReduceOp& op);

void all_gather(Request& request, at::TensorList outputs, const at::Tensor& input);
void all_gather_tensor(Request& request, const at::Tensor& output, const at::Tensor& input,
                       Splits splits);
void all_gather_coalesced(Request& request, at::TensorList outputs, at::TensorList inputs);

void broadcast(Request& request, const at::Tensor& tensor, std::int64_t root);
/// The list is the root's, and is empty elsewhere.
void gather(Request& request, at::TensorList outputs, const at::Tensor& input, std::int64_t root);
void scatter(Request& request, const at::Tensor& output, at::TensorList inputs, std::int64_t root);

void all_to_all(Request& request, at::TensorList outputs, at::TensorList inputs);
void all_to_all_single(Request& request, const at::Tensor& output, const at::Tensor& input,
                       Splits output_splits, Splits input_splits);

void send(Request& request, const at::Tensor& tensor, int peer);
void receive(Request& request, const at::Tensor& tensor, int peer);
void receive_from_any(Request& request, const at::Tensor& tensor);

}  // namespace foothill::distributed::collectives
