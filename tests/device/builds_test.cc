// Firmware under the flags of users' projects.

#include "dunnock/model.h"
#include "mcu/emulator/device.h"
#include "mcu/print/print.h"
#include "tests/support/shared.h"
#include "workflows/model_state.h"
#include "workflows/verify/inputs.h"

namespace dunnock::testing {
namespace {

class Build : public ::testing::TestWithParam<std::string_view> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_SHARED();
    const Model model = Model::load(shared_path("models/mlperf-tiny/kws.int8.tflite"));
    firmware_ = mcu::plan_firmware(model.state().optimized(), {std::string(GetParam())});
  }

  mcu::DeviceRun run_with(const std::vector<std::string>& flags) const {
    Random random(0);
    return mcu::Device(firmware_, {.program = {.flags = flags}})
        .run(generate_inputs(firmware_.graph, Pattern::kSmooth, random));
  }

  mcu::Firmware firmware_;
};

TEST_P(Build, ForSizeKeepsItsSpeedAndForDebuggingItsBytes) {
  const mcu::DeviceRun for_speed = run_with({"-O2"});
  const mcu::DeviceRun for_size = run_with({"-Os"});
  EXPECT_EQ(for_size.outputs, for_speed.outputs);
  // Only the portable core leaves its inner loops to the compiler.
  const double allowance = GetParam() == "portable" ? 1.2 : 1.05;
  EXPECT_LE(for_size.instructions, allowance * for_speed.instructions);
  EXPECT_LE(for_size.ram_bytes(), firmware_.ram_bytes());
  EXPECT_LE(for_size.flash_bytes, firmware_.flash_bytes);
  const mcu::DeviceRun for_debugging = run_with({"-O0", "-fstack-protector-all"});
  EXPECT_EQ(for_debugging.outputs, for_speed.outputs);
  EXPECT_LE(for_debugging.stack_bytes, firmware_.stack_bytes + 1024) << "as the header says";
}

INSTANTIATE_TEST_SUITE_P(Firmware, Build, ::testing::ValuesIn(target_names()),
                         [](const auto& test) { return mcu::identifier_for(test.param); });

}  // namespace
}  // namespace dunnock::testing
