#pragma once

#include <Python.h>

#if PY_VERSION_HEX >= 0x030B0000 && PY_VERSION_HEX < 0x030D0000
#include <internal/pycore_frame.h>
#else
#include <frameobject.h>
#endif

namespace foothill::bindings {

/// Calls `visit(code, byte_offset)` for the calling thread's Python frames, innermost first, until
/// it returns true. The GIL may or may not be held.
///
/// Ops run without the GIL, and taking it for each one would cost more than checking it. A thread's
/// own frames cannot change while it is in here, so they are read directly where their layout is
/// known.
template <typename Visit>
void for_each_frame(const Visit& visit) {
  PyThreadState* const thread = PyGILState_GetThisThreadState();
  if (thread == nullptr) {
    return;
  }
#if PY_VERSION_HEX >= 0x030B0000 && PY_VERSION_HEX < 0x030D0000
  for (auto* frame = thread->cframe->current_frame; frame != nullptr; frame = frame->previous) {
    const int offset = _PyInterpreterFrame_LASTI(frame) * static_cast<int>(sizeof(_Py_CODEUNIT));
    if (!_PyFrame_IsIncomplete(frame) && visit(frame->f_code, offset)) {
      return;
    }
  }
#elif PY_VERSION_HEX < 0x030B0000
  for (auto* frame = thread->frame; frame != nullptr; frame = frame->f_back) {
    if (visit(frame->f_code, frame->f_lasti * static_cast<int>(sizeof(_Py_CODEUNIT)))) {
      return;
    }
  }
#else
  const PyGILState_STATE gil = PyGILState_Ensure();
  PyFrameObject* frame = PyThreadState_GetFrame(thread);
  while (frame != nullptr) {
    PyCodeObject* const code = PyFrame_GetCode(frame);
    PyFrameObject* const outer =
        visit(code, PyFrame_GetLasti(frame)) ? nullptr : PyFrame_GetBack(frame);
    Py_DECREF(code);
    Py_DECREF(frame);
    frame = outer;
  }
  PyGILState_Release(gil);
#endif
}

}  // namespace foothill::bindings
