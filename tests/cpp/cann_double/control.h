#pragma once

// How a test steers the double. It is written from CANN's published headers and manual, shares no
// code with the driver, and takes the harshest reading that they allow: device pointers fault on
// the host, new memory holds garbage, streams run only when waited for, and a free waits for
// nothing.
//
// The environment describes the machine:
//   FAKE_CARDS           the count that the HAL and the runtime give
//   FAKE_HAL_CARDS       the HAL's count, if it differs
//   FAKE_HAL_STATUS      what drvGetDevNum returns
//   FAKE_RUNTIME_STATUS  what aclrtGetDeviceCount returns
//   FAKE_MEMORY_MIB      each card's memory, and the limit of pinned memory: 4096 unless set
//   FAKE_CHIP            the chip's name: Ascend910B3 unless set
//   FAKE_VERSION         the runtime's version: 90200000, for 9.2.0, unless set
//   FAKE_CALLS           a file that gains a line for each call, with the function's name

// These are in libascendcl.so. A string is valid until the next call of the same function.
extern "C" {

/// Fails one call with `status`, and with no other effect: the one that follows `skipped` others.
/// Only calls of `function` count, unless it is null. A status of 0 takes the order back.
void double_fail(const char* function, int skipped, int status);
/// The function that was failed since the last `double_fail`, or "".
const char* double_failed();
/// The functions called since this was last asked, with spaces between.
const char* double_calls();
/// What has been created and not destroyed, such as "event=2 stream=1".
const char* double_live();
/// The deterministic option, of the process and of the context, when a kernel was last planned.
/// Strong consistency adds one to the second.
const char* double_levels();
}
