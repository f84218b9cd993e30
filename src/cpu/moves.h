// Works out the copies between two views.
#pragma once

#include "cpu/copies.h"
#include "cpu/view.h"

namespace dunnock::cpu {

/// The copies from each source of `from` to `to`, which has one source and the same shape. With
/// `may_overrun`, they may read past the sources and rewrite whole blocks of the target.
std::vector<Copies> plan_moves(const View& from, const View& to, bool may_overrun,
                               const Kernels& kernels, ConstantPool& pool);

}  // namespace dunnock::cpu
