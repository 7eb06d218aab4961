#include "runtime/numerics/generator.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/PhiloxRNGEngine.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "driver/visible_devices.h"
#include "runtime/base/context.h"
#include "runtime/base/immortal.h"

namespace foothill::runtime {
namespace {

constexpr std::uint64_t kOffsetStep = 4;

struct State {
  std::uint64_t seed;
  std::uint64_t offset;
};

class DeviceGenerator final : public c10::GeneratorImpl {
 public:
  DeviceGenerator(c10::DeviceIndex device, State state)
      : GeneratorImpl(c10::Device(kNpu, device),
                      c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)),
        state_(state) {}

  void set_current_seed(std::uint64_t seed) override { state_ = {.seed = seed, .offset = 0}; }
  std::uint64_t current_seed() const override { return state_.seed; }

  std::uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom(/*is_cuda=*/true));
    return state_.seed;
  }

  void set_offset(std::uint64_t offset) override {
    TORCH_CHECK(offset % kOffsetStep == 0, "offset must be a multiple of 4, but got ", offset);
    state_.offset = offset;
  }

  std::uint64_t get_offset() const override { return state_.offset; }

  void set_state(const c10::TensorImpl& bytes) override {
    at::detail::check_rng_state(bytes);
    // The card also takes a seed alone.
    const auto size = static_cast<std::size_t>(bytes.numel());
    TORCH_CHECK(size == sizeof(State) || size == sizeof(State::seed),
                "RNG state is wrong size: an npu generator has 16 bytes, but got ", size);
    State state{};
    std::memcpy(&state, bytes.data(), size);
    set_offset(state.offset);
    state_.seed = state.seed;
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::TensorBase bytes = at::detail::empty_cpu({sizeof(State)}, at::kByte);
    std::memcpy(bytes.mutable_data_ptr(), &state_, sizeof(State));
    return bytes.getIntrusivePtr();
  }

  State advance() {
    const std::scoped_lock lock(mutex_);
    const State before = state_;
    state_.offset += kOffsetStep;
    return before;
  }

 private:
  DeviceGenerator* clone_impl() const override {
    return std::make_unique<DeviceGenerator>(device_.index(), state_).release();
  }

  State state_;
};

std::vector<at::Generator>& default_generators() {
  static auto& generators = []() -> std::vector<at::Generator>& {
    auto& made = immortal<std::vector<at::Generator>>();
    for (int device = 0; device < driver::kMaxDevices; ++device) {
      made.push_back(make_generator(static_cast<c10::DeviceIndex>(device)));
      made.back().seed();
    }
    return made;
  }();
  return generators;
}

}  // namespace

at::Generator make_generator(c10::DeviceIndex device) {
  return at::make_generator<DeviceGenerator>(device,
                                             State{.seed = c10::default_rng_seed_val, .offset = 0});
}

const at::Generator& default_generator(c10::DeviceIndex device) {
  return default_generators().at(device < 0 ? current_device() : device);
}

void seed_default_generators(std::uint64_t seed) {
  for (at::Generator& generator : default_generators()) {
    const std::scoped_lock lock(generator.mutex());
    generator.set_current_seed(seed);
  }
}

at::Generator draw_host_generator(const std::optional<at::Generator>& given,
                                  c10::DeviceIndex device) {
  const at::Generator& source = given && given->defined() ? *given : default_generator(device);
  TORCH_CHECK(source.device().type() == kNpu,
              "Expected a 'npu' device type for generator but found '", source.device().type(),
              "'");
  const State state = source.get<DeviceGenerator>()->advance();

  // Seeding the Mersenne twister the usual way would keep 32 of these 128 bits, and two ops of a
  // long run would soon draw the same numbers. So Philox fills its whole state.
  at::Philox4_32 philox(state.seed, state.offset);
  at::mt19937_data_pod data{
      .seed_ = state.seed, .left_ = 1, .seeded_ = true, .next_ = 0, .state_ = {}};
  std::ranges::generate(data.state_, philox);
  at::Generator host = at::detail::createCPUGenerator();
  auto* twister = host.get<at::CPUGeneratorImpl>();
  at::mt19937 engine = twister->engine();
  engine.set_data(data);
  twister->set_engine(engine);
  return host;
}

}  // namespace foothill::runtime
