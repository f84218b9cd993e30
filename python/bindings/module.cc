#include "python/bindings/bind.h"
#include "python/bindings/crossing.h"

NB_MODULE(_core, module) {
  namespace python = dunnock::python;
  module.attr("VERSION") = DUNNOCK_VERSION;
  module.attr("MAX_ELEMENTS") = dunnock::kMaxElements;
  python::translate_errors();
  python::bind_model(module);
  python::bind_stream(module);
  python::bind_workflows(module);
  python::bind_training(module);
  python::bind_kernel_check(module);
}
