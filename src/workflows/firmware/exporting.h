// What exports that learn share with those that do not.
#pragma once

#include "dunnock/firmware.h"
#include "mcu/print/print.h"

namespace dunnock {

mcu::About about(const Model& model, const std::string& name);

Export write_export(const mcu::Firmware& firmware, const mcu::About& about,
                    const std::filesystem::path& folder);

}  // namespace dunnock
