// The parts of an export that have a file of their own here. `name` is the export's identifier.
#pragma once

#include <string>

#include "mcu/print/print.h"
#include "mcu/print/text.h"

namespace dunnock::mcu {

std::string print_header(const Firmware& firmware, const About& about);

/// For a model with state: NAME_step and NAME_reset, and a NAME_run that is made of them.
void print_state_header(const Firmware& firmware, const std::string& name, Text& text);
void print_state_functions(const Firmware& firmware, const std::string& name, Text& text);

/// NAME_self_test, for the end of the source.
void print_self_test(const Firmware& firmware, const std::string& name, Text& text);

}  // namespace dunnock::mcu
