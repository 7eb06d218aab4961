#pragma once

#include <c10/core/Device.h>

#include <memory>
#include <string_view>

#include "driver/driver.h"

namespace foothill::runtime {

inline constexpr c10::DeviceType kNpu = c10::DeviceType::PrivateUse1;

/// Chooses the driver. Throws once the device has been initialised.
void set_driver(std::unique_ptr<driver::Driver> driver);

/// Throws on a real card, and says that `feature` needs the emulator.
void require_emulator(std::string_view feature);

/// The visible cards as the driver's runtime counts them, or 0 and a warning if it fails. The
/// first answer above zero is kept. Never asks the HAL and never initialises the device.
int runtime_device_count() noexcept;

/// The visible cards as the HAL counts them, or as the runtime does if the HAL fails. Asks anew on
/// every call until the device is initialised, and never initialises it.
int device_count();

/// Initialises the device if need be. Throws in a child forked after that.
void initialize();
bool is_initialized() noexcept;
bool in_bad_fork() noexcept;
/// For the end of the process: waits for the cards, and gives them up.
void finalize();

/// The driver, after `initialize()`.
driver::Driver& driver();
/// The chip of the driver's cards. The first call initialises the device.
const chip::Chip& current_chip();
/// The driver, for releasing what it has handed out. This also works in a forked child.
driver::Driver& releasing_driver() noexcept;

/// The calling thread's device. Reading it does not initialise anything.
c10::DeviceIndex current_device() noexcept;
void set_device(c10::DeviceIndex device);
void set_device_unchecked(c10::DeviceIndex device) noexcept;

/// `device`, or the current one for a negative index. Throws if there is no such card.
c10::DeviceIndex checked_device(int device);

}  // namespace foothill::runtime
