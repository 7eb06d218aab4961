#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/complex.h>
#include <ATen/ops/zeros.h>
#include <gtest/gtest.h>

#include "on_the_double.h"
#include "runtime/base/context.h"
#include "runtime/streams/stream.h"

namespace foothill::ops {
namespace {

using Copy = tests::OnTheDouble;

c10::Device npu(c10::DeviceIndex index) {
  return {runtime::kNpu, index};
}

at::Tensor numbers() {
  return at::arange(24, at::kFloat).reshape({4, 6});
}

TEST_F(Copy, GoesUpAcrossAndDown) {
  EXPECT_TRUE(numbers().to(npu(0)).clone().to(npu(1)).cpu().equal(numbers()));
}

TEST_F(Copy, ConvertsStridesAndDtypes) {
  const at::Tensor on_card = numbers().t().to(npu(0), at::kLong);
  const at::Tensor expected = numbers().t().slice(0, 1, 6, 2).to(at::kHalf);
  EXPECT_TRUE(on_card.slice(0, 1, 6, 2).to(at::kHalf).contiguous().cpu().equal(expected));
}

TEST_F(Copy, BroadcastsIntoAViewAndLeavesItsGapsAlone) {
  const at::Tensor on_card = numbers().to(npu(0));
  const at::Tensor expected = numbers();
  for (const at::Tensor& target : {on_card, expected}) {
    target.select(1, 2).copy_(at::zeros({1}));
  }
  EXPECT_TRUE(on_card.cpu().equal(expected));
}

TEST_F(Copy, ResolvesAConjugateView) {
  const at::Tensor values = at::complex(numbers(), numbers());
  EXPECT_TRUE(values.to(npu(0)).conj().cpu().equal(values.conj_physical()));
}

TEST_F(Copy, ResizingAndCopyOnWriteKeepTheContents) {
  const at::Tensor on_card = numbers().to(npu(0));
  const at::Tensor twin = on_card._lazy_clone();
  on_card.resize_({1000, 6});
  EXPECT_TRUE(on_card.slice(0, 0, 4).cpu().equal(numbers()));
  on_card.copy_(at::zeros({1}));
  EXPECT_TRUE(twin.cpu().equal(numbers()));
}

TEST_F(Copy, OnlyAPinnedCopyIsLeftToTheStream) {
  const at::Tensor on_card = numbers().to(npu(0));
  const at::Tensor pageable = at::zeros({4, 6});
  pageable.copy_(on_card, /*non_blocking=*/true);
  EXPECT_TRUE(pageable.equal(numbers()));

  const at::Tensor pinned = at::zeros({4, 6}).pin_memory();
  pinned.copy_(on_card, /*non_blocking=*/true);
  EXPECT_FALSE(pinned.equal(numbers()));
  runtime::synchronize(runtime::current_stream(0));
  EXPECT_TRUE(pinned.equal(numbers()));
}

TEST_F(Copy, BetweenCardsWaitsForBothStreams) {
  const at::Tensor source = numbers().pin_memory().to(npu(0), at::kFloat, /*non_blocking=*/true);
  const at::Tensor target = at::zeros({4, 6}).pin_memory().to(npu(1), at::kFloat, true);
  target.copy_(source);
  EXPECT_TRUE(target.cpu().equal(numbers()));
}

}  // namespace
}  // namespace foothill::ops
