#pragma once

namespace dunnock::cli {

/// From now on, Ctrl-C, a hang-up or a plain kill stops tools and removes temporary folders before
/// it ends the program.
void tidy_up_on_signals();

/// The next Ctrl-C only makes was_interrupted() true.
void survive_one_interrupt();
bool was_interrupted();

}  // namespace dunnock::cli
