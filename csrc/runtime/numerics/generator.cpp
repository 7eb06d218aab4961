#include "runtime/numerics/generator.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/PhiloxRNGEngine.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "driver/visible_devices.h"
#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"
#include "runtime/streams/capture.h"
#include "runtime/streams/stream.h"

namespace foothill::runtime {
namespace {

constexpr std::uint64_t kOffsetStep = 4;

/// One generator's part in one graph. See Note [Random numbers in a capture].
struct GraphRandomState {
  std::weak_ptr<Capture> capture;
  /// From the start of the graph.
  std::uint64_t offset = 0;
  RandomState replay;
};

/// A generator's state, which `graphsafe_get_state` lets several share. The lock guards it.
struct SharedState : std::enable_shared_from_this<SharedState> {
  explicit SharedState(RandomState state) : state(state) {}

  /// Joins the capture, if it has not yet.
  std::shared_ptr<GraphRandomState> in(const std::shared_ptr<Capture>& capture) {
    std::erase_if(graphs, [](const auto& graph) { return graph->capture.expired(); });
    const auto found = std::ranges::find_if(
        graphs, [&](const auto& graph) { return graph->capture.lock() == capture; });
    if (found != graphs.end()) {
      return *found;
    }
    auto graph = std::make_shared<GraphRandomState>();
    graph->capture = capture;
    capture->add_prologue([graph, shared = shared_from_this()] {
      const Lock lock;
      graph->replay = shared->state;
      shared->state.offset += graph->offset;
    });
    return graphs.emplace_back(std::move(graph));
  }

  RandomState state;
  std::vector<std::shared_ptr<GraphRandomState>> graphs;
};

class DeviceGenerator final : public c10::GeneratorImpl {
 public:
  DeviceGenerator(c10::DeviceIndex device, std::shared_ptr<SharedState> shared)
      : GeneratorImpl(c10::Device(kNpu, device),
                      c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)),
        shared_(std::move(shared)) {}

  void set_current_seed(std::uint64_t seed) override {
    const Lock lock;
    if (!capture()) {
      shared_->state = {.seed = seed, .offset = 0};
      return;
    }
    TORCH_CHECK(seed == shared_->state.seed,
                "NPUGeneratorImpl::set_current_seed can be called during stream capture only if "
                "new seed is the same as the original seed.");
  }

  std::uint64_t current_seed() const override {
    const Lock lock;
    return shared_->state.seed;
  }

  std::uint64_t seed() override {
    refuse_in_capture("seed");
    const std::uint64_t fresh = c10::detail::getNonDeterministicRandom(/*is_cuda=*/true);
    set_current_seed(fresh);
    return fresh;
  }

  void set_offset(std::uint64_t value) override {
    refuse_in_capture("set_offset");
    check_offset(value);
    const Lock lock;
    offset() = value;
  }

  std::uint64_t get_offset() const override {
    refuse_in_capture("get_offset");
    const Lock lock;
    return offset();
  }

  void set_state(const c10::TensorImpl& bytes) override {
    at::detail::check_rng_state(bytes);
    // The card also takes a seed alone.
    const auto size = static_cast<std::size_t>(bytes.numel());
    TORCH_CHECK(size == sizeof(RandomState) || size == sizeof(RandomState::seed),
                "RNG state is wrong size: an npu generator has 16 bytes, but got ", size);
    std::array<std::uint64_t, 2> words{};
    std::memcpy(words.data(), bytes.data(), size);
    check_offset(words[1]);
    const Lock lock;
    set_current_seed(words[0]);
    offset() = words[1];
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::TensorBase bytes = at::detail::empty_cpu({sizeof(RandomState)}, at::kByte);
    const Lock lock;
    const RandomState state{.seed = shared_->state.seed, .offset = offset()};
    std::memcpy(bytes.mutable_data_ptr(), &state, sizeof(state));
    return bytes.getIntrusivePtr();
  }

  void graphsafe_set_state(const c10::intrusive_ptr<GeneratorImpl>& other) override {
    const auto* const generator = dynamic_cast<const DeviceGenerator*>(other.get());
    TORCH_CHECK(generator != nullptr, "Expected a NPU Generator");
    const Lock lock;
    shared_ = generator->shared_;
  }

  c10::intrusive_ptr<GeneratorImpl> graphsafe_get_state() const override {
    const Lock lock;
    return c10::make_intrusive<DeviceGenerator>(device_.index(), shared_);
  }

  /// The caller holds the lock.
  SharedState& shared() const { return *shared_; }

 private:
  static void check_offset(std::uint64_t offset) {
    TORCH_CHECK(offset % kOffsetStep == 0, "offset must be a multiple of 4, but got ", offset);
  }

  std::shared_ptr<Capture> capture() const { return Capture::of(current_stream(device_.index())); }

  void refuse_in_capture(const char* method) const {
    TORCH_CHECK(!capture(), "Cannot call NPUGeneratorImpl::", method,
                " while in capture mode during NPU graph capture.");
  }

  /// The offset that the calling thread sees. The caller holds the lock.
  std::uint64_t& offset() const {
    const std::shared_ptr<Capture> current = capture();
    return current ? shared_->in(current)->offset : shared_->state.offset;
  }

  DeviceGenerator* clone_impl() const override {
    refuse_in_capture("clone_impl");
    const Lock lock;
    return std::make_unique<DeviceGenerator>(device_.index(),
                                             std::make_shared<SharedState>(shared_->state))
        .release();
  }

  std::shared_ptr<SharedState> shared_;
};

at::Generator seeded_generator(c10::DeviceIndex device, std::uint64_t seed) {
  return at::make_generator<DeviceGenerator>(
      device, std::make_shared<SharedState>(RandomState{.seed = seed}));
}

std::vector<at::Generator>& default_generators() {
  static auto& generators = []() -> std::vector<at::Generator>& {
    auto& made = immortal<std::vector<at::Generator>>();
    for (int device = 0; device < driver::kMaxDevices; ++device) {
      made.push_back(seeded_generator(static_cast<c10::DeviceIndex>(device),
                                      c10::detail::getNonDeterministicRandom(/*is_cuda=*/true)));
    }
    return made;
  }();
  return generators;
}

}  // namespace

at::Generator make_generator(c10::DeviceIndex device) {
  TORCH_CHECK(!Capture::of(current_stream(current_device())),
              "Cannot construct a new NPUGeneratorImpl during NPU graph capture.");
  return seeded_generator(device, c10::default_rng_seed_val);
}

const at::Generator& default_generator(c10::DeviceIndex device) {
  return default_generators().at(device < 0 ? current_device() : device);
}

void seed_default_generators(std::uint64_t seed) {
  for (at::Generator& generator : default_generators()) {
    generator.set_current_seed(seed);
  }
}

RandomDraw::RandomDraw(const std::optional<at::Generator>& given, c10::Stream stream) {
  const at::Generator& source =
      given && given->defined() ? *given : default_generator(stream.device_index());
  TORCH_CHECK(source.device().type() == kNpu,
              "Expected a 'npu' device type for generator but found '", source.device().type(),
              "'");
  const Lock lock;
  SharedState& shared = source.get<DeviceGenerator>()->shared();
  if (const auto capture = Capture::of(stream)) {
    const std::shared_ptr<GraphRandomState> graph = shared.in(capture);
    state_.offset = std::exchange(graph->offset, graph->offset + kOffsetStep);
    replay_ = {graph, &graph->replay};
  } else {
    state_ = shared.state;
    shared.state.offset += kOffsetStep;
  }
}

at::Generator RandomDraw::host_generator() const {
  RandomState state = state_;
  if (replay_) {
    const Lock lock;
    state = {.seed = replay_->seed, .offset = replay_->offset + state_.offset};
  }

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
