// The products, norms and reductions of libopapi.so. Signatures and checks: the aclnn_<op>.h
// headers of hicann/ops-math and hicann/ops-nn.

#include <cmath>

#include "phases.h"

namespace cann_double {
namespace {

using Reals = std::vector<double>;

Reals reals(const Values& values) {
  Reals parts(values.size());
  std::ranges::transform(values, parts.begin(), [](Value value) { return value.real(); });
  return parts;
}

void write_reals(int card, const aclTensor& tensor, const Reals& values) {
  write(card, tensor, Values(values.begin(), values.end()));
}

/// Checks a product of matrices, or of as many on both sides. A vector is a row on the left and a
/// column on the right.
std::function<Reals(int card)> product(const aclTensor& left, const aclTensor& right,
                                       const aclTensor& out, std::int8_t cubeMathType) {
  const char* const chip = std::getenv("FAKE_CHIP");
  const bool is_310p = chip != nullptr && std::string_view(chip).starts_with("Ascend310P");
  check(cubeMathType == (is_310p ? 2 : 0), "the 310P needs USE_FP16, and the others keep the type");
  check(left.type == out.type && right.type == out.type, "the types differ");
  check(!left.shape.empty() && !right.shape.empty(), "a factor has no dimension");
  const std::int64_t inner = left.shape.back();
  const std::int64_t columns = right.shape.size() == 1 ? 1 : right.shape.back();
  const std::int64_t batches = right.shape.size() == 3 ? right.shape[0] : 1;
  Shape shape(left.shape.begin(), left.shape.end() - 1);
  const std::int64_t rows = count_of(shape) / batches;
  check(count_of(right.shape) == batches * inner * columns &&
            (batches == 1 || left.shape[0] == batches),
        "the factors do not fit each other");
  if (right.shape.size() > 1) {
    shape.push_back(columns);
  }
  check(shape == out.shape, "out has the wrong shape");
  return [=](int card) {
    const Reals a = reals(read(card, left));
    const Reals b = reals(read(card, right));
    Reals sums(count_of(shape));
    for (std::int64_t row = 0; row < batches * rows; ++row) {
      for (std::int64_t k = 0; k < inner; ++k) {
        const double* const b_row = &b[(((row / rows) * inner) + k) * columns];
        for (std::int64_t column = 0; column < columns; ++column) {
          sums[(row * columns) + column] += a[(row * inner) + k] * b_row[column];
        }
      }
    }
    return sums;
  };
}

/// A rank of 0 stands for any.
aclnnStatus plan_product(const char* function, std::size_t rank, Tensor self, Tensor mat2,
                         Tensor out, std::int8_t cubeMathType, Size size, Executor run) {
  return first_phase(function, size, run, [=](Arguments& get) -> Compute {
    const aclTensor left = get(self);
    const aclTensor right = get(mat2);
    const aclTensor result = get(out, kFloats);
    check(rank == 0 || (left.shape.size() == rank && right.shape.size() == rank),
          "a factor has the wrong number of dimensions");
    return [=, sums = product(left, right, result, cubeMathType)](int card) {
      write_reals(card, result, sums(card));
    };
  });
}

struct Norm {
  aclTensor input;
  Shape shape;
  std::optional<aclTensor> weight;
  std::optional<aclTensor> bias = std::nullopt;
  double epsilon;
  aclTensor out;
  /// Without it, rows are not centred.
  std::optional<aclTensor> mean = std::nullopt;
  aclTensor rstd;
};

Compute normalized(const Norm& norm) {
  check(!norm.shape.empty() && norm.shape.size() <= norm.input.shape.size(), "too few dimensions");
  Shape statistics = norm.input.shape;
  const auto first = statistics.end() - static_cast<std::ptrdiff_t>(norm.shape.size());
  check(Shape(first, statistics.end()) == norm.shape, "the input does not end in that shape");
  std::fill(first, statistics.end(), 1);
  check(norm.out.shape == norm.input.shape && norm.out.type == norm.input.type,
        "the output is not like the input");
  check(norm.rstd.shape == statistics && (!norm.mean || norm.mean->shape == statistics),
        "a statistic has the wrong shape");
  for (const auto& parameter : {norm.weight, norm.bias}) {
    check(!parameter || (parameter->shape == norm.shape &&
                         (parameter->type == norm.input.type || parameter->type == ACL_FLOAT)),
          "a parameter has the wrong shape or type");
  }
  return [=](int card) {
    const std::int64_t width = count_of(norm.shape);
    const Reals weight = norm.weight ? reals(read(card, *norm.weight)) : Reals(width, 1);
    const Reals bias = norm.bias ? reals(read(card, *norm.bias)) : Reals(width, 0);
    Reals x = reals(read(card, norm.input));
    Reals means;
    Reals rstds;
    for (auto row = x.begin(); row != x.end(); row += width) {
      double mean = 0;
      double variance = 0;
      std::for_each_n(row, norm.mean ? width : 0, [&](double each) { mean += each / width; });
      std::for_each_n(row, width,
                      [&](double each) { variance += std::pow(each - mean, 2) / width; });
      means.push_back(mean);
      rstds.push_back(1 / std::sqrt(variance + norm.epsilon));
      for (std::int64_t at = 0; at < width; ++at) {
        row[at] = ((row[at] - mean) * rstds.back() * weight[at]) + bias[at];
      }
    }
    write_reals(card, norm.out, x);
    write_reals(card, norm.rstd, rstds);
    if (norm.mean) {
      write_reals(card, *norm.mean, means);
    }
  };
}

std::size_t axis_of(std::int64_t dim, const aclTensor& tensor) {
  const auto rank = static_cast<std::int64_t>(tensor.shape.size());
  check(dim >= -rank && dim < rank, "dim is out of range");
  return (dim + rank) % rank;
}

/// For each element, the group that it falls in when those dimensions are reduced.
Shape groups_of(const Shape& shape, const std::vector<bool>& reduced) {
  Shape strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t dim = shape.size(); dim-- > 0;) {
    strides[dim] = reduced[dim] ? 0 : stride;
    stride *= reduced[dim] ? 1 : shape[dim];
  }
  return places(shape, strides);
}

Compute reduction(const aclTensor& self, const Shape& dims, bool keeps, const aclTensor& out,
                  bool averages) {
  std::vector<bool> reduced(self.shape.size(), dims.empty());
  for (const std::int64_t dim : dims) {
    check(!reduced[axis_of(dim, self)], "a dim appears twice");
    reduced[axis_of(dim, self)] = true;
  }
  Shape shape;
  for (std::size_t dim = 0; dim < reduced.size(); ++dim) {
    if (keeps || !reduced[dim]) {
      shape.push_back(reduced[dim] ? 1 : self.shape[dim]);
    }
  }
  check(shape == out.shape, "out has the wrong shape");
  return [=](int card) {
    const Values values = rounded(read(card, self), out.type);
    const Shape groups = groups_of(self.shape, reduced);
    Values sums(count_of(shape));
    for (std::size_t at = 0; at < values.size(); ++at) {
      sums[groups[at]] += values[at];
    }
    for (Value& sum : sums) {
      sum /= averages ? static_cast<Real>(values.size()) / sums.size() : 1;
    }
    write(card, out, sums);
  };
}

}  // namespace

extern "C" {

aclnnStatus aclnnMatmulGetWorkspaceSize(Tensor self, Tensor mat2, Tensor out,
                                        std::int8_t cubeMathType, Size size, Executor run) {
  return plan_product(__func__, 0, self, mat2, out, cubeMathType, size, run);
}
SECOND_PHASE(aclnnMatmul)

aclnnStatus aclnnMmGetWorkspaceSize(Tensor self, Tensor mat2, Tensor out, std::int8_t cubeMathType,
                                    Size size, Executor run) {
  return plan_product(__func__, 2, self, mat2, out, cubeMathType, size, run);
}
SECOND_PHASE(aclnnMm)

aclnnStatus aclnnBatchMatMulGetWorkspaceSize(Tensor self, Tensor mat2, Tensor out,
                                             std::int8_t cubeMathType, Size size, Executor run) {
  return plan_product(__func__, 3, self, mat2, out, cubeMathType, size, run);
}
SECOND_PHASE(aclnnBatchMatMul)

aclnnStatus aclnnAddmmGetWorkspaceSize(Tensor self, Tensor mat1, Tensor mat2, Scalar beta,
                                       Scalar alpha, Tensor out, std::int8_t cubeMathType,
                                       Size size, Executor run) {
  return first_phase(__func__, size, run, [=](Arguments& get) -> Compute {
    const aclTensor addend = get(self, kFloats);
    const aclTensor result = get(out, kFloats);
    check(result.shape.size() == 2 && broadcast(addend.shape, result.shape) == result.shape,
          "self does not broadcast to the product");
    return [=, sums = product(get(mat1), get(mat2), result, cubeMathType),
            b = get(beta).value.real(), a = get(alpha).value.real()](int card) {
      Reals values = sums(card);
      std::ranges::transform(values, read(card, addend, result.shape), values.begin(),
                             [=](double sum, Value each) { return (a * sum) + (b * each.real()); });
      write_reals(card, result, values);
    };
  });
}
SECOND_PHASE(aclnnAddmm)

aclnnStatus aclnnSoftmaxGetWorkspaceSize(Tensor self, std::int64_t dim, Tensor out, Size size,
                                         Executor run) {
  return first_phase(__func__, size, run, [=](Arguments& get) -> Compute {
    const aclTensor input = get(self, {ACL_FLOAT, ACL_FLOAT16, ACL_BF16, ACL_DOUBLE});
    const aclTensor result = get(out, {input.type});
    check(input.shape == result.shape, "self and out differ in shape");
    std::vector<bool> reduced(input.shape.size());
    reduced[axis_of(dim, input)] = true;
    return [=](int card) {
      Reals x = reals(read(card, input));
      const Shape groups = groups_of(input.shape, reduced);
      Reals largest(x.size(), -INFINITY);
      Reals sums(x.size());
      for (std::size_t at = 0; at < x.size(); ++at) {
        largest[groups[at]] = std::max(largest[groups[at]], x[at]);
      }
      for (std::size_t at = 0; at < x.size(); ++at) {
        x[at] = std::exp(x[at] - largest[groups[at]]);
        sums[groups[at]] += x[at];
      }
      for (std::size_t at = 0; at < x.size(); ++at) {
        x[at] /= sums[groups[at]];
      }
      write_reals(card, result, x);
    };
  });
}
SECOND_PHASE(aclnnSoftmax)

aclnnStatus aclnnLayerNormGetWorkspaceSize(Tensor input, const aclIntArray* normalizedShape,
                                           Tensor weightOptional, Tensor biasOptional, double eps,
                                           Tensor out, Tensor meanOut, Tensor rstdOut, Size size,
                                           Executor run) {
  return first_phase(__func__, size, run, [=](Arguments& get) {
    return normalized({.input = get(input, kFloats),
                       .shape = get(normalizedShape),
                       .weight = get.optional(weightOptional),
                       .bias = get.optional(biasOptional),
                       .epsilon = eps,
                       .out = get(out),
                       .mean = get(meanOut, kFloats),
                       .rstd = get(rstdOut, kFloats)});
  });
}
SECOND_PHASE(aclnnLayerNorm)

aclnnStatus aclnnRmsNormGetWorkspaceSize(Tensor x, Tensor gamma, double epsilon, Tensor yOut,
                                         Tensor rstdOut, Size size, Executor run) {
  return first_phase(__func__, size, run, [=](Arguments& get) {
    const aclTensor weight = get(gamma);
    return normalized({.input = get(x, kFloats),
                       .shape = weight.shape,
                       .weight = weight,
                       .epsilon = epsilon,
                       .out = get(yOut),
                       .rstd = get(rstdOut, {ACL_FLOAT})});
  });
}
SECOND_PHASE(aclnnRmsNorm)

aclnnStatus aclnnAddRmsNormGetWorkspaceSize(Tensor x1, Tensor x2, Tensor gamma, double epsilon,
                                            Tensor yOut, Tensor rstdOut, Tensor xOut, Size size,
                                            Executor run) {
  return first_phase(__func__, size, run, [=](Arguments& get) -> Compute {
    const aclTensor sum = get(xOut, kFloats);
    const aclTensor left = get(x1, {sum.type});
    const aclTensor right = get(x2, {sum.type});
    const aclTensor weight = get(gamma, {sum.type});
    check(left.shape == sum.shape && right.shape == sum.shape, "the shapes differ");
    const Compute normalize = normalized({.input = sum,
                                          .shape = weight.shape,
                                          .weight = weight,
                                          .epsilon = epsilon,
                                          .out = get(yOut),
                                          .rstd = get(rstdOut, {ACL_FLOAT})});
    return [=](int card) {
      Values values = read(card, left);
      std::ranges::transform(values, read(card, right), values.begin(), std::plus<>());
      write(card, sum, values);
      normalize(card);
    };
  });
}
SECOND_PHASE(aclnnAddRmsNorm)

aclnnStatus aclnnEmbeddingGetWorkspaceSize(Tensor weight, Tensor indices, Tensor out, Size size,
                                           Executor run) {
  return first_phase(__func__, size, run, [=](Arguments& get) -> Compute {
    const aclTensor table = get(weight);
    const aclTensor picks = get(indices, {ACL_INT32, ACL_INT64});
    const aclTensor result = get(out, {table.type});
    check(table.shape.size() == 2, "weight must be a matrix");
    Shape shape = picks.shape;
    shape.push_back(table.shape[1]);
    check(shape == result.shape, "out has the wrong shape");
    return [=](int card) {
      const Values rows = read(card, table);
      Values values;
      for (const double pick : reals(read(card, picks))) {
        check(pick >= 0 && pick < table.shape[0], "an index is out of range");
        const auto row = rows.begin() + (static_cast<std::int64_t>(pick) * table.shape[1]);
        values.insert(values.end(), row, row + table.shape[1]);
      }
      write(card, result, values);
    };
  });
}
SECOND_PHASE(aclnnEmbedding)

aclnnStatus aclnnReduceSumGetWorkspaceSize(Tensor self, const aclIntArray* dims, bool keepDims,
                                           aclDataType dtype, Tensor out, Size size, Executor run) {
  return first_phase(__func__, size, run, [=](Arguments& get) {
    return reduction(get(self), get(dims), keepDims, get(out, {dtype}), /*averages=*/false);
  });
}
SECOND_PHASE(aclnnReduceSum)

aclnnStatus aclnnMeanGetWorkspaceSize(Tensor self, const aclIntArray* dim, bool keepDim,
                                      aclDataType dtype, Tensor out, Size size, Executor run) {
  return first_phase(__func__, size, run, [=](Arguments& get) {
    return reduction(get(self), get(dim), keepDim, get(out, {dtype}), /*averages=*/true);
  });
}
SECOND_PHASE(aclnnMean)
}

}  // namespace cann_double
