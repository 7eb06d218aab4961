# One library per layer. The link lines are the only dependencies allowed.

add_library(foothill_check STATIC
  check/checker.cpp
  check/footprint.cpp
  check/interval_map.cpp
  check/shadow.cpp
  check/transfers.cpp)
target_include_directories(foothill_check PUBLIC .)

add_library(foothill_driver STATIC
  driver/cann/cann.cpp
  driver/cann/library.cpp
  driver/emulator/chips.cpp
  driver/emulator/emulator.cpp
  driver/emulator/pages.cpp
  driver/visible_devices.cpp)
target_include_directories(foothill_driver PUBLIC .)
target_link_libraries(foothill_driver PUBLIC ${CMAKE_DL_LIBS})

add_library(foothill_runtime STATIC
  runtime/context.cpp
  runtime/event.cpp
  runtime/generator.cpp
  runtime/guard.cpp
  runtime/hooks.cpp
  runtime/interpreter.cpp
  runtime/lock.cpp
  runtime/memory/allocator.cpp
  runtime/memory/block_cache.cpp
  runtime/memory/lending.cpp
  runtime/memory/pinned.cpp
  runtime/memory/settings.cpp
  runtime/races/finding.cpp
  runtime/races/policy.cpp
  runtime/races/tracker.cpp
  runtime/stream.cpp
  runtime/submit.cpp
  runtime/sync_debug.cpp)
target_link_libraries(foothill_runtime PUBLIC foothill_check foothill_driver c10 torch_cpu)

add_library(foothill_ops STATIC
  ops/access.cpp
  ops/attention.cpp
  ops/autocast.cpp
  ops/copy.cpp
  ops/device_only/rnn_cells.cpp
  ops/device_only/sync_batch_norm.cpp
  ops/device_only/wider_dtypes.cpp
  ops/dropout.cpp
  ops/frequent.cpp
  ops/host/alias.cpp
  ops/host/boxed.cpp
  ops/host/call.cpp
  ops/host/frame.cpp
  ops/host/indexed.cpp
  ops/host/plan.cpp
  ops/install.cpp
  ops/metadata.cpp
  ops/unsupported.cpp)
target_link_libraries(foothill_ops PUBLIC foothill_runtime)

Python_add_library(_C MODULE WITH_SOABI
  bindings/autograd.cpp
  bindings/device.cpp
  bindings/memory.cpp
  bindings/module.cpp
  bindings/races.cpp)
target_link_libraries(_C PRIVATE foothill_ops torch_python)

# What the command line needs before, or without, PyTorch.
Python_add_library(_machine MODULE WITH_SOABI bindings/machine.cpp)
target_link_libraries(_machine PRIVATE foothill_driver torch_headers)

install(TARGETS _C _machine DESTINATION foothill)
