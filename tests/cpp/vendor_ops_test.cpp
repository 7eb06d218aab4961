// What a definition can say and no op of the vendor's needs yet, on ops that are made up here.

#include <ATen/ops/arange.h>
#include <gtest/gtest.h>

#include <mutex>

#include "on_the_double.h"
#include "runtime/base/context.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

void define_made_up_ops() {
  // The sum of the tensors, each of them doubled, and how many there are.
  define({
      .schema = "made_up_list(Tensor[] xs) -> (Tensor, Tensor[], int)",
      .infer =
          [](const Arguments& args) {
            return Shapes(args.tensors("xs").size() + 1, Shape(args.tensors("xs")[0]));
          },
      .compute = [](const Arguments& args) -> Tensors {
        const Tensors xs = args.tensors("xs");
        return {xs[0].add(xs[1]), xs[0].mul(2), xs[1].mul(2)};
      },
      .other_results = [](const Arguments& args,
                          bool) { return Stack{std::ssize(args.tensors("xs"))}; },
  });
  // Adds 1 to each of `xs`, and returns `self` among new multiples of it.
  define({
      .schema =
          "made_up_lists(Tensor(a!) self, Tensor(b!)[] xs) -> (Tensor[], Tensor(a!), Tensor[])",
      .infer = [](const Arguments& args) { return Shapes(3, Shape(args.tensor("self"))); },
      .compute = [](const Arguments& args) -> Tensors {
        for (const at::Tensor& x : args.tensors("xs")) {
          x.add_(1);
        }
        const at::Tensor self = args.tensor("self");
        return {self.mul(2), self.mul(3), self.mul(4)};
      },
      .list_lengths = [](const Arguments&) { return std::vector<std::size_t>{1, 2}; },
  });
  define({
      .schema = "made_up_pair(Tensor self) -> (Tensor, Tensor)",
      .infer = [](const Arguments& args) { return Shapes(2, Shape(args.tensor("self"))); },
      .compute = [](const Arguments& args) -> Tensors {
        return {args.tensor("self").mul(2), args.tensor("self").mul(3)};
      },
      .derivative =
          Derivative{
              .op = "made_up_pair_grad", .gradients = {"first", "second"}, .inputs = {"self"}},
  });
  define({
      .schema = "made_up_pair_grad(Tensor first, Tensor second) -> Tensor",
      .infer = [](const Arguments& args) { return Shapes{Shape(args.tensor("first"))}; },
      .compute = [](const Arguments& args) -> Tensors {
        return {args.tensor("first").mul(2).add(args.tensor("second"), 3)};
      },
  });
}

class VendorOps : public tests::OnTheDouble {
 protected:
  void SetUp() override {
    OnTheDouble::SetUp();
    static std::once_flag once;
    std::call_once(once, define_made_up_ops);
  }

  const at::Tensor values = at::arange(4, at::TensorOptions(at::kFloat));
};

TEST_F(VendorOps, ReturnAListBesideOtherResults) {
  const at::Tensor x = values.to(runtime::kNpu);
  const Stack results = call_op("npu::made_up_list", Stack{Tensors{x, x.mul(10)}});
  ASSERT_EQ(results.size(), 3);
  EXPECT_TRUE(results[0].toTensor().cpu().equal(values.mul(11)));
  ASSERT_EQ(results[1].toTensorVector().size(), 2);
  EXPECT_EQ(results[1].toTensorVector()[1].device(), x.device());
  EXPECT_TRUE(results[1].toTensorVector()[1].cpu().equal(values.mul(20)));
  EXPECT_EQ(results[2].toInt(), 2);

  const at::Tensor meta = values.to(at::kMeta);
  EXPECT_EQ(call_op("npu::made_up_list", Stack{Tensors(3, meta)})[1].toTensorVector().size(), 3);
}

TEST_F(VendorOps, WriteAListAndReturnAnArgumentBetweenTwoLists) {
  const at::Tensor self = values.to(runtime::kNpu);
  const at::Tensor written = self.clone();
  const auto version = written._version();
  const Stack results = call_op("npu::made_up_lists", Stack{self, Tensors{written}});
  ASSERT_EQ(results.size(), 3);
  EXPECT_EQ(results[0].toTensorVector().size(), 1);
  EXPECT_TRUE(results[1].toTensor().is_same(self));
  EXPECT_TRUE(results[2].toTensorVector().at(1).cpu().equal(values.mul(4)));
  EXPECT_TRUE(written.cpu().equal(values.add(1)));
  EXPECT_GT(written._version(), version);
}

TEST_F(VendorOps, RefuseAnUndefinedTensorInAList) {
  try {
    call_op("npu::made_up_list", Stack{Tensors{values.to(runtime::kNpu), at::Tensor()}});
    FAIL();
  } catch (const c10::Error& error) {
    EXPECT_EQ(error.msg().substr(0, error.msg().find('\n')),
              "npu::made_up_list: xs should hold only tensors, but one is None");
  }
}

TEST_F(VendorOps, GiveZerosForARequiredGradientOfAnUnusedResult) {
  const at::Tensor x = values.to(runtime::kNpu).requires_grad_();
  call_op("npu::made_up_pair", Stack{x})[1].toTensor().backward(x.detach());
  EXPECT_TRUE(x.grad().cpu().equal(values.mul(3)));
}

}  // namespace
}  // namespace foothill::vendor_ops
